//! The tables that all threads share. Each word is in one of them, so a large vocabulary is held
//! once, grows a little at a time, and needs no last merge.

use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};

use foldhash::fast::RandomState;

use super::table::{FIRST_SLOTS, Table, Words};

/// Enough that threads seldom meet, and that work on one is over before Ctrl-C seems slow.
const SHARDS: usize = 64;

pub struct Shards {
    pub router: Router,
    tables: [Mutex<Option<Table>>; SHARDS],
}

/// Chooses a word's shard.
#[derive(Clone, Default)]
pub struct Router(RandomState);

impl Router {
    pub fn shard(&self, word: &[u8]) -> usize {
        self.0.hash_one(word) as usize % SHARDS
    }
}

impl Default for Shards {
    fn default() -> Self {
        Self { router: Router::default(), tables: [const { Mutex::new(None) }; SHARDS] }
    }
}

impl Shards {
    /// Adds the words that a thread's own table has set aside. `sorted` is scratch space.
    pub fn add(&self, words: &mut Words, sorted: &mut Vec<Words>) {
        if words.is_empty() {
            return;
        }
        sorted.resize_with(SHARDS, Words::default);
        words.deal(sorted, |word| self.router.shard(word));
        // Threads that all began with the first shard would queue behind each other.
        let first = self.router.0.hash_one(std::thread::current().id()) as usize % SHARDS;
        for shard in (first..SHARDS).chain(0..first) {
            if !sorted[shard].is_empty() {
                let mut table = self.tables[shard].lock().unwrap_or_else(PoisonError::into_inner);
                table.get_or_insert_with(|| new_table(shard)).add_words(&mut sorted[shard]);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.iter().all(|table| table.lock().is_ok_and(|table| table.is_none()))
    }

    /// The tables in the router's order. None is left here.
    pub fn take(&self) -> Vec<Table> {
        let take = |table: &Mutex<Option<Table>>| {
            table.lock().unwrap_or_else(PoisonError::into_inner).take()
        };
        let tables = self.tables.iter().map(take).enumerate();
        tables.map(|(shard, table)| table.unwrap_or_else(|| new_table(shard))).collect()
    }
}

/// The sizes are staggered, so that the tables are never all at their emptiest.
fn new_table(shard: usize) -> Table {
    Table::shared(shard * FIRST_SLOTS / SHARDS)
}
