//! A topic or a group, as one caller may use it. Neither need exist.

use std::borrow::Cow;
use std::sync::Arc;

use laterq_core::{Result, Store, check_name};

use crate::access::{Caller, Role, Scope, lacking};
use crate::engine::Engine;

/// It has a valid name, and the roles that its caller had there when it was made.
pub struct Topic<'a> {
    pub(crate) engine: Engine,
    pub(crate) name: Cow<'a, str>,
    /// In the order of [`Role::ALL`].
    roles: [bool; Role::ALL.len()],
    /// The name of the caller's token.
    by: Option<Arc<str>>,
    /// The server's own work leaves no audit line.
    pub(crate) is_own: bool,
}

pub struct Group<'a> {
    pub(crate) topic: Topic<'a>,
    pub(crate) name: Cow<'a, str>,
}

impl Engine {
    pub fn topic<'a>(&self, caller: &Caller, name: impl Into<Cow<'a, str>>) -> Result<Topic<'a>> {
        let name = name.into();
        check_name("topic", &name)?;
        let roles = Role::ALL.map(|role| caller.may(role, Scope::Topic(&name)));
        Ok(Topic { engine: self.clone(), name, roles, by: caller.name.clone(), is_own: false })
    }

    /// For the server's own work, which has every role.
    pub fn own_topic<'a>(&self, name: &'a str) -> Result<Topic<'a>> {
        Ok(Topic { is_own: true, ..self.topic(Caller::UNLIMITED, name)? })
    }

    /// For the server's own work, which has every role.
    pub fn own_group<'a>(&self, topic: &'a str, name: &'a str) -> Result<Group<'a>> {
        self.own_topic(topic)?.group(name)
    }
}

impl<'a> Topic<'a> {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn group(self, name: impl Into<Cow<'a, str>>) -> Result<Group<'a>> {
        let name = name.into();
        check_name("group", &name)?;
        Ok(Group { topic: self, name })
    }

    /// Each operation does this itself. A protocol may ask earlier, before it spends any work.
    pub fn require(&self, role: Role) -> Result<()> {
        match self.roles[role as usize] {
            true => Ok(()),
            false => Err(lacking(role, Scope::Topic(&self.name))),
        }
    }

    /// Who calls, for histories.
    pub fn by(&self) -> Option<&str> {
        self.by.as_deref()
    }

    /// For work that outlives its request.
    pub(crate) fn detached(&self) -> Topic<'static> {
        let (engine, name) = (self.engine.clone(), self.name.to_string().into());
        Topic { engine, name, roles: self.roles, by: self.by.clone(), is_own: self.is_own }
    }

    /// An operation gets the store by naming the role that it needs.
    pub(crate) fn store(&self, role: Role) -> Result<&dyn Store> {
        self.require(role).map(|()| &*self.engine.0.store)
    }
}

impl<'a> Group<'a> {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn topic(&self) -> &Topic<'a> {
        &self.topic
    }

    /// The store, with the names of the topic and the group.
    pub(crate) fn store(&self, role: Role) -> Result<(&dyn Store, &str, &str)> {
        Ok((self.topic.store(role)?, &self.topic.name, &self.name))
    }
}
