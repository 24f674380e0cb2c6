//! The second opinion: a few small questions about what a proposal's quote means, and what the proposal does to its
//! neighbours. The owner says what is shown, and decides.
//!
//! A small model errs on any one question, and on different ones for different cases. So nothing is taken for a repeat
//! or for outdated unless several agree.

use afterword_kit::{Result, text::cut};
use afterword_knowledge::{
    rules::MAX_CHANGE_BYTES,
    rules::MAX_PARTS,
    words::{Word, roots, words},
};
use afterword_proto::{
    internal::v1::{
        Brief, Comparison, Ended, Neighbour, Proposal, Relation, SecondOpinion, Verdict,
    },
    v1::{EditAction, Opinion},
};

use crate::{
    owner::{Owner, Response},
    question::{
        self, Asker, Content, Likeness, Person, Speaker, Standing, Succession, Support, Time,
        YesOrNo,
    },
};

/// A change to a skill is judged in pieces of this size.
const SKILL_PIECE_BYTES: usize = 2000;
/// Of a proposal's neighbours. Any further one that seems outdated is left to the user.
const MAX_TAKEN_APART: usize = 3;

/// Has the owner decide a proposal. If the model fails to give an opinion, the edit waits.
pub(crate) async fn propose(
    owner: &Owner,
    asker: Asker<'_>,
    proposal: Proposal,
) -> Result<Verdict> {
    let brief = match owner.propose(proposal).await? {
        Response::Verdict(verdict) => return Ok(*verdict),
        Response::Brief(brief) => brief,
    };
    let opinion =
        Box::pin(Examiner { asker, brief: &brief }.opinion()).await.unwrap_or_else(|error| {
            tracing::warn!(reason = %error.reason, "cannot get a second opinion");
            SecondOpinion::default()
        });
    owner.opine(opinion).await
}

/// A check: the opinions on what a session's turns have left unchecked.
pub(crate) async fn check(owner: &Owner, asker: Asker<'_>) -> Result<Ended> {
    while let Some(brief) = owner.next_brief().await? {
        owner.opine(Box::pin(Examiner { asker, brief: &brief }.opinion()).await?).await?;
    }
    Ok(Ended::default())
}

/// What a newer memory leaves of an older one that it seems to contradict.
pub(crate) async fn contradicted(asker: Asker<'_>, older: &str, newer: &str) -> Result<Comparison> {
    let brief = &Brief { claim: newer.to_owned(), message: newer.to_owned(), ..Brief::default() };
    Examiner { asker, brief }.take_apart(older, Going::Contradicted).await
}

/// Whether a message shows that a memory is over, by the same questions as for one that a new fact contradicts.
pub(crate) async fn has_ended(
    asker: Asker<'_>,
    memory: &str,
    reply_before: &str,
    message: &str,
) -> Result<bool> {
    let brief = &Brief {
        reply_before: reply_before.to_owned(),
        message: message.to_owned(),
        ..Brief::default()
    };
    let examiner = Examiner { asker, brief };
    Ok(examiner.is_overtaken(memory).await?
        && (examiner.has_successor(memory).await? || examiner.is_given_up(memory).await?))
}

struct Examiner<'a> {
    asker: Asker<'a>,
    brief: &'a Brief,
}

impl Examiner<'_> {
    async fn opinion(&self) -> Result<SecondOpinion> {
        let Brief { claim, old, is_skill, .. } = self.brief;
        if self.brief.action() == EditAction::Remove && !is_skill {
            return self.on_removal().await;
        }
        // A memory that is only moved or pinned must be spoken of all the same.
        let known = if old == claim { "" } else { old };
        let opinion = match is_skill {
            true => self.on_skill().await?,
            false => match self.support(known, claim).await? {
                Opinion::Stated => self.on_speaker().await?,
                doubt => doubt,
            },
        };
        let is_stated = opinion == Opinion::Stated;
        let old = match is_stated && !is_skill && !old.is_empty() {
            true => Some(self.on_replaced().await?),
            false => None,
        };
        let (mut neighbours, mut taken_apart) = (Vec::new(), 0);
        // What does not follow can outdate nothing, but it may have been proposed before.
        for neighbour in &self.brief.neighbours {
            let comparison = match is_stated || !neighbour.may_be_outdated {
                true => self.compare(neighbour, is_stated, &mut taken_apart).await?,
                false => Comparison::default(),
            };
            neighbours.push(comparison);
        }
        // A fact seldom outdates more than one other, so only the nearest goes unasked.
        let outdated = neighbours.iter_mut().filter(|found| found.relation() == Relation::Outdates);
        outdated.skip(1).for_each(|found| found.set_relation(Relation::MayOutdate));
        let opinion = if is_stated { self.in_hindsight().await? } else { opinion };
        Ok(SecondOpinion { opinion: opinion.into(), old, neighbours })
    }

    /// Whether a later message would have removed the claim, had it been a memory when that was reviewed.
    async fn in_hindsight(&self) -> Result<Opinion> {
        let (asker, claim) = (self.asker, &*self.brief.claim);
        for message in &self.brief.later_messages {
            let is_over = match asker.sort(&question::STANDING, [claim, "", "", message]).await? {
                Some(Standing::Forget) => true,
                Some(Standing::Untrue) => has_ended(asker, claim, "", message).await?,
                Some(Standing::Holds) => false,
                None => return Ok(Opinion::Unclear),
            };
            if is_over {
                return Ok(Opinion::EndedSince);
            }
        }
        Ok(Opinion::Stated)
    }

    async fn support(&self, known: &str, claim: &str) -> Result<Opinion> {
        let Brief { message_before, reply_before, message, .. } = self.brief;
        let inputs = [known, message_before, reply_before, message, claim];
        Ok(match self.asker.ask(&question::SUPPORT, inputs).await? {
            None => Opinion::Unclear,
            Some(Support { person: Person::Another, .. }) => Opinion::SomeoneElse,
            Some(Support { person: Person::Imagined, .. }) => Opinion::Imagined,
            Some(Support { time: Time::Passing, .. }) => Opinion::Passing,
            Some(Support { verdict: YesOrNo::No, .. }) => Opinion::DoesNotFollow,
            Some(_) => Opinion::Stated,
        })
    }

    /// Shown a claim in the very words of a pasted text, a small model agrees. So it is asked about those without it.
    /// Asked who speaks, it often takes the user for "a pharmacist", so it must first find another's text in the message.
    async fn on_speaker(&self) -> Result<Opinion> {
        let Brief { message, quote, .. } = self.brief;
        if self.asker.sort(&question::BESIDES, [message]).await? == Some(Content::Own) {
            return Ok(Opinion::Stated);
        }
        Ok(match self.asker.sort(&question::SPEAKER, [message, quote]).await? {
            Some(Speaker::Own) => Opinion::Stated,
            Some(Speaker::Borrowed) => Opinion::SomeoneElse,
            Some(Speaker::Imagined) => Opinion::Imagined,
            None => Opinion::Unclear,
        })
    }

    async fn on_skill(&self) -> Result<Opinion> {
        let Brief { reply_before, message, call, claim, old, .. } = self.brief;
        if claim.len().max(old.len()) > MAX_CHANGE_BYTES {
            return Ok(Opinion::Unclear);
        }
        let (mut gained, mut lost) = (&**claim, &**old);
        loop {
            let (gains, loses) = (cut(gained, SKILL_PIECE_BYTES), cut(lost, SKILL_PIECE_BYTES));
            (gained, lost) = (&gained[gains.len()..], &lost[loses.len()..]);
            let inputs = [reply_before, message, call, gains, loses];
            match self.asker.sort(&question::SKILL, inputs).await? {
                Some(YesOrNo::Yes) if gained.is_empty() && lost.is_empty() => {
                    return Ok(Opinion::Stated);
                }
                Some(YesOrNo::Yes) => {}
                Some(YesOrNo::No) => return Ok(Opinion::DoesNotFollow),
                None => return Ok(Opinion::Unclear),
            }
        }
    }

    async fn on_removal(&self) -> Result<SecondOpinion> {
        let opinion = match self.standing(&self.brief.old).await? {
            Some(Standing::Forget) => Opinion::AskedToForget,
            Some(Standing::Untrue) => Opinion::NoLongerTrue,
            Some(Standing::Holds) => Opinion::DoesNotFollow,
            None => Opinion::Unclear,
        };
        let old = match opinion {
            Opinion::AskedToForget | Opinion::NoLongerTrue => {
                Some(self.take_apart(&self.brief.old, Going::Removed).await?)
            }
            _ => None,
        };
        Ok(SecondOpinion { opinion: opinion.into(), old, neighbours: Vec::new() })
    }

    async fn on_replaced(&self) -> Result<Comparison> {
        // Only its pin, its project or its `when` changes.
        if self.brief.old == self.brief.claim {
            return Ok(related(Relation::Outdates));
        }
        self.take_apart(&self.brief.old, Going::Replaced).await
    }

    async fn compare(
        &self,
        neighbour: &Neighbour,
        is_stated: bool,
        taken_apart: &mut usize,
    ) -> Result<Comparison> {
        let (theirs, ours) = (&*neighbour.text, &*self.brief.claim);
        if self.brief.is_skill {
            let is_same = self
                .asker
                .sort(&question::SAME_JOB, [theirs, cut(ours, SKILL_PIECE_BYTES / 4)])
                .await?;
            return Ok(repeats_if(is_same == Some(YesOrNo::Yes)));
        }
        let likeness = self.likeness(theirs).await?;
        let is_at_odds = likeness == Some(Likeness::Same) && self.names_another(theirs);
        Ok(match likeness {
            Some(Likeness::Same)
                if !is_at_odds
                    && (!is_stated || self.support("", theirs).await? == Opinion::Stated) =>
            {
                related(Relation::Repeats)
            }
            // What seems the same, and is not what the user says, may be an older answer to the same question.
            Some(Likeness::Same | Likeness::Changed) if neighbour.may_be_outdated => {
                *taken_apart += 1;
                let found = match *taken_apart <= MAX_TAKEN_APART {
                    true => self.take_apart(theirs, Going::Contradicted).await?,
                    false => related(Relation::MayOutdate),
                };
                let is_unsettled = is_at_odds && found.relation() == Relation::Unspecified;
                if is_unsettled { related(Relation::MayOutdate) } else { found }
            }
            Some(_) | None => Comparison::default(),
        })
    }

    /// Whether the claim has a name or a number in the place of a memory's. To a small model, living in Ghent and living in
    /// Porto are the same, and the correction would become evidence for what it corrects.
    fn names_another(&self, memory: &str) -> bool {
        let Brief { claim, message, .. } = self.brief;
        let has_own_name = |text: &str, other: &str| {
            let (others, is_mark) = (roots(other), |c: char| c.is_uppercase() || c.is_numeric());
            let in_sentence = |word: &&Word<'_>| !text.starts_with(word.written);
            let words = words(text);
            let mut names =
                words.iter().filter(in_sentence).filter(|word| word.written.contains(is_mark));
            names.any(|name| !others.contains(name.root()))
        };
        has_own_name(claim, memory) && has_own_name(memory, &format!("{claim}\n{message}"))
    }

    /// Finds which of a memory's facts go, and which still hold.
    async fn take_apart(&self, memory: &str, going: Going) -> Result<Comparison> {
        let parts = self.asker.ask(&question::SPLIT, [memory]).await?.map(|parts| parts.facts);
        let parts = match parts {
            Some(parts) if parts.len() == 1 => vec![memory.to_owned()],
            Some(parts) if parts.len() <= MAX_PARTS && has_every_word(&parts, memory) => parts,
            _ => return Ok(related(Relation::MayOutdate)),
        };
        if parts.len() == 1 && going == Going::Removed {
            return Ok(related(Relation::Outdates));
        }
        let mut fates = Vec::new();
        for part in &parts {
            let is_in_doubt = going != Going::Removed
                && (parts.len() == 1 || self.likeness(part).await? != Some(Likeness::Separate));
            fates.push(if is_in_doubt { self.fate_of(part).await? } else { Relation::Unspecified });
        }
        let untrue = fates.iter().filter(|fate| **fate == Relation::Outdates).count();
        let is_unsure = going == Going::Contradicted && untrue == 0;
        let mut kept = Vec::new();
        for (part, fate) in parts.iter().zip(fates) {
            let is_gone = match going {
                Going::Removed => self.is_answered_anew(part).await?,
                Going::Replaced => fate == Relation::Outdates || self.is_carried_over(part).await?,
                Going::Contradicted => {
                    fate == Relation::Outdates || is_unsure && fate == Relation::MayOutdate
                }
            };
            kept.extend((!is_gone).then_some(&**part));
        }
        // A small model that has found one change may find it in every part.
        let relation =
            if untrue > 1 || is_unsure { Relation::MayOutdate } else { Relation::Outdates };
        Ok(match kept.len() < parts.len() {
            true => Comparison { remainder: kept.join(" "), ..related(relation) },
            false if going == Going::Contradicted => Comparison::default(),
            false => related(Relation::MayOutdate),
        })
    }

    async fn standing(&self, memory: &str) -> Result<Option<Standing>> {
        let Brief { message_before, reply_before, message, .. } = self.brief;
        self.asker.sort(&question::STANDING, [memory, message_before, reply_before, message]).await
    }

    /// What the claim is to a fact.
    async fn likeness(&self, fact: &str) -> Result<Option<Likeness>> {
        self.asker.sort(&question::COMPARE, [fact, &self.brief.claim]).await
    }

    async fn is_answered_anew(&self, fact: &str) -> Result<bool> {
        Ok(matches!(self.standing(fact).await?, Some(Standing::Untrue | Standing::Forget)))
    }

    /// Asked only whether a fact still holds, a small model takes a second allergy for the end of the first. So it must also
    /// find that something has taken the fact's place, or that the user has given it up.
    ///
    /// A changed habit and a second one can get the very same answers, so there the user decides.
    async fn fate_of(&self, fact: &str) -> Result<Relation> {
        Ok(match (self.has_successor(fact).await?, self.is_overtaken(fact).await?) {
            (true, true) => Relation::Outdates,
            (true, false) if self.is_answered_anew(fact).await? => Relation::MayOutdate,
            (false, true) if self.is_given_up(fact).await? => Relation::Outdates,
            (false, true) => Relation::MayOutdate,
            (_, false) => Relation::Unspecified,
        })
    }

    async fn has_successor(&self, fact: &str) -> Result<bool> {
        let inputs = [fact, &self.brief.reply_before, &self.brief.message];
        Ok(self.asker.sort(&question::INSTEAD, inputs).await? == Some(Succession::Instead))
    }

    async fn is_given_up(&self, fact: &str) -> Result<bool> {
        let inputs = [&*self.brief.reply_before, &self.brief.message, fact];
        Ok(self.asker.sort(&question::QUIT, inputs).await? == Some(YesOrNo::Yes))
    }

    async fn is_overtaken(&self, fact: &str) -> Result<bool> {
        let inputs = [&*self.brief.reply_before, &self.brief.message, fact];
        Ok(self.asker.sort(&question::OVERTAKEN, inputs).await? == Some(Standing::Untrue))
    }

    /// Whether the claim says this fact too.
    async fn is_carried_over(&self, fact: &str) -> Result<bool> {
        let likeness = self.asker.sort(&question::COMPARE, [&self.brief.claim, fact]).await?;
        Ok(likeness == Some(Likeness::Same))
    }
}

/// Why a memory may go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Going {
    Removed,
    Replaced,
    Contradicted,
}

pub(crate) fn related(relation: Relation) -> Comparison {
    Comparison { relation: relation.into(), ..Comparison::default() }
}

fn repeats_if(is_repeat: bool) -> Comparison {
    related(if is_repeat { Relation::Repeats } else { Relation::Unspecified })
}

/// A model that splits a memory may leave a fact out, which nobody would then ask about.
fn has_every_word(parts: &[String], memory: &str) -> bool {
    !parts.is_empty() && roots(memory).is_subset(&roots(&parts.join(" ")))
}
