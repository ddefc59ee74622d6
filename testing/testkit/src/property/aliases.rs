//! Pairs the model's ids or receipts with the store's.

use super::ops::Verdict;

#[derive(Default)]
pub struct Aliases {
    /// Oldest first.
    pairs: Vec<Pair>,
}

#[derive(Clone, PartialEq)]
pub struct Pair {
    pub model: String,
    pub store: String,
}

impl Aliases {
    /// Notes that two names mean the same, unless one of them is known to mean something else.
    pub fn bind(&mut self, model: &str, store: &str) -> Verdict {
        match self.pairs.iter().find(|pair| pair.model == model || pair.store == store) {
            None => self.pairs.push(Pair { model: model.into(), store: store.into() }),
            Some(pair) if pair.model == model && pair.store == store => {}
            Some(Pair { model: known, store: its }) => {
                return Err(format!("the store gave {store} for {model}, but {known} is {its}"));
            }
        }
        Ok(())
    }

    pub fn pairs(&self) -> &[Pair] {
        &self.pairs
    }

    /// Rewrites one of the store's names as the model's; an unknown one stays as it is.
    pub fn translate(&self, name: &mut String) {
        if let Some(pair) = self.pairs.iter().find(|pair| pair.store == *name) {
            name.clone_from(&pair.model);
        }
    }
}

/// The model's names and the store's, for each pick counted back from the last pair.
pub fn picked(pairs: &[Pair], picks: &[usize]) -> (Vec<String>, Vec<String>) {
    let chosen = picks.iter().filter_map(|pick| pairs.iter().rev().cycle().nth(*pick));
    chosen.map(|pair| (pair.model.clone(), pair.store.clone())).unzip()
}

/// Like [`picked`], without repeats.
pub fn picked_once(pairs: &[Pair], picks: &[usize]) -> (Vec<String>, Vec<String>) {
    let mut distinct = Vec::new();
    for pick in picks.iter().filter_map(|pick| pick.checked_rem(pairs.len())) {
        if !distinct.contains(&pick) {
            distinct.push(pick);
        }
    }
    picked(pairs, &distinct)
}
