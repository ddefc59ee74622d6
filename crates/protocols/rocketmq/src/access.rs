//! RocketMQ's ACL signature: an HMAC-SHA1 of the fields' values and the body, keyed by a token.

use data_encoding::{BASE64, HEXUPPER_PERMISSIVE};
use hmac::{Hmac, KeyInit, Mac};
use laterq_engine::{Caller, Reloadable, Tokens};
use sha1::Sha1;

use crate::identity::Identity;
use crate::refusal::{Refusal, Result};
use crate::status;
use crate::wire::Request;

const SIGNATURE: &str = "Signature";

/// Finds out who signs a connection's requests. Each call gets the tokens as they are then.
#[derive(Default)]
pub(crate) struct Signatures {
    /// Tokens have no names, so each has to be tried. This one fitted last, and is tried first.
    latest: Option<usize>,
}

impl Signatures {
    /// Whether the client needs a token and has not yet shown that it has one.
    pub fn is_stranger(&self, tokens: &Option<Tokens>) -> bool {
        tokens.is_some() && self.latest.is_none()
    }

    /// Of the caller that was last found among `present`, which `tokens` had then.
    pub fn identity(
        &self,
        tokens: &Reloadable<Option<Tokens>>,
        present: &Option<Tokens>,
    ) -> Identity {
        let fitting =
            present.as_ref().zip(self.latest).and_then(|(all, at)| all.signing_keys().nth(at));
        Identity { tokens: tokens.clone(), secret: fitting.map_or(&[][..], |(key, _)| key).into() }
    }

    /// What can be checked before the body is read.
    pub fn check_head(tokens: &Option<Tokens>, request: &Request) -> Result<()> {
        match tokens.is_some() && request.optional_text(SIGNATURE).is_none() {
            true => Err(refusal("is missing")),
            false => Ok(()),
        }
    }

    pub fn caller<'a>(
        &mut self,
        tokens: &'a Option<Tokens>,
        request: &Request,
    ) -> Result<&'a Caller> {
        let Some(tokens) = tokens else { return Ok(Caller::UNLIMITED) };
        let signature = request.optional_text(SIGNATURE).unwrap_or_default();
        let signature =
            BASE64.decode(signature.as_bytes()).map_err(|_| refusal("is not Base64"))?;
        self.signer(tokens, |key| is_signed_with(key, request, &signature))
    }

    /// Over gRPC, a client signs only the `date` of its call, and ends `authorization` with that.
    pub fn dated_caller<'a>(
        &mut self,
        tokens: &'a Option<Tokens>,
        authorization: &[u8],
        date: &[u8],
    ) -> Result<&'a Caller> {
        let Some(tokens) = tokens else { return Ok(Caller::UNLIMITED) };
        let named = str::from_utf8(authorization).ok().and_then(|it| it.rsplit_once("Signature="));
        let hex = named.filter(|_| !date.is_empty()).ok_or_else(|| refusal("is missing"))?.1;
        let signature = HEXUPPER_PERMISSIVE.decode(hex.as_bytes());
        let signature = signature.map_err(|_| refusal("is not hexadecimal"))?;
        self.signer(tokens, |key| {
            Hmac::<Sha1>::new_from_slice(key)
                .is_ok_and(|mac| mac.chain_update(date).verify_slice(&signature).is_ok())
        })
    }

    fn signer<'a>(
        &mut self,
        tokens: &'a Tokens,
        fits: impl Fn(&[u8]) -> bool,
    ) -> Result<&'a Caller> {
        let keys = || tokens.signing_keys().enumerate();
        let mut keys = self.latest.and_then(|index| keys().nth(index)).into_iter().chain(keys());
        let fitting = keys.find(|(_, (key, _))| fits(key));
        self.latest = fitting.map(|(index, _)| index);
        fitting.map(|(_, (_, caller))| caller).ok_or_else(|| refusal("fits no token"))
    }
}

fn is_signed_with(key: &[u8], request: &Request, signature: &[u8]) -> bool {
    Hmac::<Sha1>::new_from_slice(key).is_ok_and(|mut mac| {
        for (_, value) in request.fields.iter().filter(|(name, _)| *name != SIGNATURE) {
            mac.update(value.as_bytes());
        }
        mac.update(&request.body);
        // It compares in constant time.
        mac.verify_slice(signature).is_ok()
    })
}

fn refusal(cause: &str) -> Refusal {
    let fix = "give the client ACL credentials whose secret key is a laterq token";
    Refusal::new(status::NO_PERMISSION, format!("{SIGNATURE}: {cause}; {fix}"))
}
