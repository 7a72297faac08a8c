//! Lets blocks wait for later ones, as at a barrier across the grid.
//!
//! Each unfinished block has a thread, but only the one that holds the [`Turn`] runs, so the order is always the same.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use tegula_ir::{Diagnostic, Op};

use crate::block::{Block, Outcome};
use crate::launch::Grid;
use crate::races::Races;

/// More than any GPU keeps resident.
pub(crate) const MAX_RESIDENT_BLOCKS: usize = 1 << 13;

/// A block pays this for each other one that runs while it waits, so that a deadlock reaches the step limit soon.
const STEPS_PER_TURN: u64 = 256;

/// What the running block asks of the launching thread.
enum Request {
    Start(Turn),
    Print(String),
}

pub(crate) struct Turn {
    /// The running block has them meanwhile.
    races: Option<Box<Races>>,
    /// Dropping the turn wakes these with an error.
    waiting: VecDeque<Sender<Turn>>,
    most_resident: usize,
    requests: Sender<Request>,
}

impl Turn {
    pub(crate) fn print(&self, text: String) {
        let _ = self.requests.send(Request::Print(text));
    }
}

impl<'a> Grid<'a> {
    pub(crate) fn run_in_turns(
        &'a self,
        races: Option<Box<Races>>,
        mut output: Option<&mut dyn Write>,
        most_resident: usize,
    ) {
        let (requests, inbox) = channel();
        let first = Request::Start(Turn { races, waiting: VecDeque::new(), most_resident, requests });
        let work = |turn: Option<Turn>| {
            let mut block = Block::new(self);
            block.take_turn(turn);
            if self.work(&mut block)
                && let Some(mut turn) = block.give_up_turn()
                && let Some(next) = turn.waiting.pop_front()
            {
                let _ = next.send(turn);
            }
        };
        // The requests end when the turn is dropped, by the last block or by one that fails.
        thread::scope(|scope| {
            for request in [first].into_iter().chain(inbox) {
                match request {
                    Request::Print(text) => {
                        drop(output.as_mut().map(|output| output.write_all(text.as_bytes())))
                    }
                    Request::Start(turn) => {
                        // It is handed over only once the thread exists, so that a failure is noted before others wake.
                        let (sender, receiver) = channel();
                        match thread::Builder::new().spawn_scoped(scope, move || work(receiver.recv().ok())) {
                            Ok(_) => drop(sender.send(turn)),
                            Err(error) => {
                                self.fail(0, Diagnostic::new(format_args!("a block needs a thread: {error}")))
                            }
                        }
                    }
                }
            }
        });
    }
}

impl Block<'_> {
    fn take_turn(&mut self, mut turn: Option<Turn>) {
        self.races = turn.as_mut().and_then(|turn| turn.races.take());
        self.turn = turn;
    }

    fn give_up_turn(&mut self) -> Option<Turn> {
        Some(Turn { races: self.races.take(), ..self.turn.take()? })
    }

    /// Lets a new block run, or else the one that has waited longest. `op` is the loop that waits.
    pub(crate) fn let_others_run(&mut self, op: Op) -> Outcome {
        let Some(Turn { waiting, most_resident, .. }) = &self.turn else { return Ok(()) };
        let (others, starts_one) =
            (waiting.len(), self.grid.has_unstarted_blocks() && waiting.len() + 1 < *most_resident);
        if !starts_one && others == 0 {
            return Ok(());
        }
        let (mut turn, (wake, woken)) = (self.give_up_turn().expect("it was just seen"), channel());
        turn.waiting.push_back(wake);
        if starts_one {
            let _ = turn.requests.clone().send(Request::Start(turn));
        } else if let Some(next) = turn.waiting.pop_front() {
            let _ = next.send(turn);
        }
        let turn = woken.recv().map_err(|_| self.error(op, "another block has failed"))?;
        self.take_turn(Some(turn));
        self.spend(op, STEPS_PER_TURN * others as u64)
    }
}
