//! Dumping a topic, and restoring one.

use laterq_core::*;

use super::group::Group;
use super::timeline::Entry;
use super::topic::Topic;

impl Topic {
    pub fn refuse_if_moving(&self) -> Result<()> {
        if self.settings.is_moving() { Err(Error::moving(&self.name)) } else { Ok(()) }
    }

    /// Each item has a name that sorts as the items do, and that lasts while the topic is leaving.
    pub fn dump(&self, now: Millis) -> Result<Vec<(String, Dumped)>> {
        if !matches!(self.settings.transfer, Some(Transfer::Leaving(_))) {
            return Err(self.is_not("leaving"));
        }
        let groups = self.groups.values().map(|group| group.dump(&self.timeline));
        let checkpoints = self.checkpoints.clone().into_iter();
        let messages = self.timeline.entries.iter().map(|entry| self.dump_message(entry));
        let items = (groups.map(|group| Dumped::Group(group.into())))
            .chain(self.deleted_groups.iter().cloned().map(Dumped::DeletedGroup))
            .chain(checkpoints.map(|(name, checkpoint)| Dumped::Checkpoint(name, checkpoint)))
            .chain(messages.map(|message| Dumped::Message(message.into())))
            .chain(self.first_answers.values().cloned().map(Dumped::FirstAnswer));
        let current = items.enumerate().filter(|(_, item)| match item {
            Dumped::FirstAnswer(first) => self.settings.is_in_dedup_window(first.created_at, now),
            _ => true,
        });
        Ok(current.map(|(index, item)| (format!("{index:020}"), item)).collect())
    }

    pub fn restore(&mut self, items: Vec<Dumped>, now: Now) -> Result<()> {
        if !matches!(self.settings.transfer, Some(Transfer::Arriving(_))) {
            return Err(self.is_not("arriving"));
        }
        for item in items {
            match item {
                Dumped::Group(group) => self.restore_group(*group, now),
                Dumped::DeletedGroup(name) => _ = self.deleted_groups.insert(name),
                Dumped::Checkpoint(name, saved) => {
                    _ = self.checkpoints.entry(name).or_insert(saved)
                }
                Dumped::Message(message) => self.restore_message(*message, now.millis())?,
                Dumped::FirstAnswer(first) => {
                    self.timeline.reserve(&first.id);
                    let key = (first.key.clone(), first.tag.clone(), first.dedup_id.clone());
                    self.first_answers.entry(key).or_insert(first);
                }
            }
        }
        Ok(())
    }

    fn dump_message(&self, entry: &Entry) -> DumpedMessage {
        let state = match entry.state {
            MessageState::Scheduled => DumpedState::Scheduled,
            MessageState::Due => DumpedState::Due { joined_at: entry.position.joined_at },
            MessageState::Cancelled => {
                DumpedState::Cancelled { at: entry.finished_at.expect("the time of the cancel") }
            }
        };
        let groups = self.groups.iter();
        let progress = groups.filter_map(|(name, it)| Some((name.clone(), it.progress(entry)?)));
        DumpedMessage {
            message: entry.message.clone(),
            state,
            chain_began_at: entry.chain_began_at,
            events: self.events(entry),
            progress: progress.collect(),
        }
    }

    fn restore_group(&mut self, dumped: DumpedGroup, now: Now) {
        let DumpedGroup { name, settings, paused, starts_at } = dumped;
        let cursor = self.timeline.cursor_at(starts_at.map_or(Start::Earliest, Start::At));
        let mut group = Group::new(&name, settings, cursor, self.serials.clone(), now);
        group.paused = paused;
        self.groups.entry(name).or_insert(group);
    }

    fn restore_message(&mut self, dumped: DumpedMessage, now: Millis) -> Result<()> {
        let DumpedMessage { message, state, chain_began_at, events, progress } = dumped;
        let id = message.id.clone();
        if self.timeline.find(&id).is_some() {
            return Ok(());
        }
        let refuse = |cause| Err(Error::invalid(format!("message {}: {cause}", excerpt(&id))));
        if !progress.is_empty() && !matches!(state, DumpedState::Due { .. }) {
            return refuse("only a due message can have a progress");
        }
        if progress.iter().any(|(name, _)| !self.groups.contains_key(name)) {
            return refuse("it has the progress of a group that the topic lacks");
        }
        let (own, of_groups): (Vec<_>, _) = events.into_iter().partition(|it| it.group.is_none());
        let entry = self.timeline.restore(message, state, now);
        (entry.chain_began_at, entry.events) = (chain_began_at, own);
        for (name, group) in &mut self.groups {
            for event in of_groups.iter().filter(|event| event.group.as_ref() == Some(name)) {
                group.record(entry.position, event.clone());
            }
            if let Some((_, progress)) = progress.iter().find(|(whose, _)| whose == name) {
                group.restore(entry, progress.clone(), now);
            }
        }
        Ok(())
    }

    fn is_not(&self, wanted: &str) -> Error {
        Error::new(ErrorKind::Conflict, format!("topic `{}` is not {wanted}", self.name))
    }
}
