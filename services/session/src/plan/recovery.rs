//! What becomes of runs whose owner or worker is gone.
//!
//! A turn is parked: it stays the session's running one, and has no attempt. Whichever owner next commits starts another,
//! from the stored rows.

use afterword_proto::v1::RunKind;

use super::{Change, Ending, review, state::Active};
use crate::options::Patience;

const MAX_ATTEMPTS_LOST: u32 = 3;

impl Change {
    /// Takes over what the last owner left open.
    pub(crate) fn recover(&mut self, patience: Patience) {
        match self.state.turn().map(|turn| turn.recovery) {
            Some(left) if !patience.resumes(left.alive_at, self.now) => {
                self.end_active(Ending::Interrupted)
            }
            Some(left) if !left.is_parked => self.lose_turn_attempt(Ending::Interrupted),
            Some(_) | None => {}
        }
        self.give_up(true);
        self.lose_review_attempt(review::owner_lost());
    }

    /// Interrupts the runs that cannot be started again, and the turn too unless it is to be kept.
    pub(crate) fn give_up(&mut self, keeps_turn: bool) {
        match self.state.turn() {
            Some(_) if keeps_turn => self.park_turn(),
            _ => self.end_active(Ending::Interrupted),
        }
        while let Some(run) = self.state.side.first() {
            self.end_side_run(&run.life.id.clone(), Ending::Interrupted);
        }
    }

    /// A turn that keeps dying and gets nowhere may be the cause, and has this ending.
    pub(crate) fn lose_turn_attempt(&mut self, ending: Ending) {
        let Some(turn) = self.state.turn_mut() else { return };
        turn.recovery.attempts_lost += 1;
        match turn.recovery.attempts_lost < MAX_ATTEMPTS_LOST {
            true => self.park_turn(),
            false => self.end_active(ending),
        }
    }

    /// Its worker has found no store. That is no fault of the turn's, which has this ending only if it lasts.
    pub(crate) fn stall_turn(&mut self, patience: Patience, ending: Ending) {
        let Some(turn) = self.state.turn_mut() else { return };
        match patience.resumes(*turn.recovery.stalled_since.get_or_insert(self.now), self.now) {
            true => self.park_turn(),
            false => self.end_active(ending),
        }
    }

    /// What has streamed stays in the record, as a reply that was cut.
    pub(crate) fn park_turn(&mut self) {
        let Some(turn) = self.state.turn_mut() else { return };
        turn.recovery.is_parked = true;
        if let Some(cut) = turn.take_draft() {
            self.say(cut);
        }
        self.checkpoint();
    }

    pub(super) fn resume_turn(&mut self) {
        let is_parked =
            |active: &mut Active| matches!(active, Active::Turn(turn) if turn.recovery.is_parked);
        if let Some(Active::Turn(mut turn)) = self.state.active.take_if(is_parked) {
            turn.recovery.is_parked = false;
            self.start_attempt(&mut turn.life, RunKind::Turn);
            self.state.active = Some(Active::Turn(turn));
            self.checkpoint();
        }
    }
}
