//! The figures of one run, held against each row's reach, as Markdown and as JSON.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    machine::Machine,
    rows::{Figure, Group, ROWS, Reach, Row, Subject, Unit},
};

pub(crate) struct Report {
    machine: Machine,
    quick: bool,
    figures: BTreeMap<&'static str, BTreeMap<Subject, Figure>>,
    failures: Vec<String>,
}

impl Report {
    pub(crate) fn new(machine: Machine, quick: bool) -> Self {
        Self { machine, quick, figures: BTreeMap::new(), failures: Vec::new() }
    }

    /// Keeps the figures of these rows, or else why there are none.
    pub(crate) fn record(&mut self, subject: Subject, rows: &[&Row], found: Result<Vec<Figure>>) {
        let figures = found.unwrap_or_else(|error| {
            eprintln!("FAILED: {error:#}");
            self.failures.push(format!("{error:#}"));
            Vec::new()
        });
        for figure in figures {
            if let Some(row) = rows.iter().find(|row| row.measure() == figure.row) {
                self.figures.entry(row.name).or_default().insert(subject, figure);
            }
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.failures.is_empty()
    }

    pub(crate) fn json(&self) -> Value {
        let describe = |row: &Row| {
            Some(json!({
                "name": row.name,
                "title": row.title,
                "unit": row.unit,
                "figures": self.figures.get(row.name)?,
                "times_better": self.advantage(row, row.rivals().0, row.rivals().1),
                "reach": reach(row),
                "met": self.is_met(row),
            }))
        };
        let rows: Vec<_> = ROWS.iter().filter_map(describe).collect();
        json!({ "machine": self.machine, "quick": self.quick, "rows": rows, "failures": self.failures })
    }

    pub(crate) fn markdown(&self) -> String {
        use Column::*;
        let (sqlite, postgres) = (Subject::Sqlite, Subject::Postgres);
        let (hermes, session) = (Subject::Hermes, Subject::SqliteSession);
        let alone = [
            ("Afterword", Measured(sqlite)),
            ("Server CPU", Cpu(sqlite)),
            ("Reach", Goal),
            ("Result", Verdict),
            ("Detail", Note),
        ];
        let beside_peers = [
            ("Afterword", Measured(sqlite)),
            ("Server CPU", Cpu(sqlite)),
            ("Hermes", Measured(hermes)),
            ("Hermes CPU", Cpu(hermes)),
            ("SQLiteSession", Measured(session)),
            ("Times better", Advantage(sqlite)),
            ("Reach", Goal),
            ("Result", Verdict),
        ];
        let (embedding, codex) = (Subject::Embedding, Subject::Codex);
        let beside_codex = [
            ("Afterword", Measured(embedding)),
            ("Server CPU", Cpu(embedding)),
            ("Codex", Measured(codex)),
            ("Codex CPU", Cpu(codex)),
            ("Times better", Advantage(embedding)),
            ("Reach", Goal),
            ("Result", Verdict),
        ];
        let apart = [
            ("Afterword", Measured(postgres)),
            ("CPU, without PostgreSQL's", Cpu(postgres)),
            ("Times better than Hermes", Advantage(postgres)),
        ];
        let mut parts = vec![self.machine.to_string()];
        parts.extend(self.quick.then(|| "A quick run: sizes are far below the titles'.".into()));
        parts.extend(self.table("One process on SQLite", Group::Main, sqlite, &beside_peers));
        parts.extend(self.table("Beside Codex", Group::Codex, embedding, &beside_codex));
        parts.extend(self.table("Three processes on PostgreSQL", Group::Main, postgres, &apart));
        parts.extend(self.table("Scale", Group::Scale, sqlite, &alone));
        parts.extend(self.table("Soak", Group::Soak, sqlite, &alone));
        parts.extend(self.failures.iter().map(|failure| format!("**Failed:** {failure}")));
        parts.join("\n\n") + "\n"
    }

    /// The group's rows that the subject has, without any column that would be empty.
    fn table(
        &self,
        heading: &str,
        group: Group,
        subject: Subject,
        columns: &[(&str, Column)],
    ) -> Option<String> {
        let is_shown = |row: &&Row| row.group == group && self.figure(row, subject).is_some();
        let rows: Vec<_> = ROWS.iter().filter(is_shown).collect();
        let mut lines = vec!["| Row | Measure |".to_owned(), "|---|---|".to_owned()];
        lines.extend(rows.iter().map(|row| format!("| `{}` | {} |", row.name, row.title)));
        for (title, column) in columns {
            let cells: Vec<_> = rows.iter().map(|row| self.cell(row, *column)).collect();
            if cells.iter().any(Option::is_some) {
                lines[0] += &format!(" {title} |");
                lines[1] += "---|";
                for (line, cell) in lines[2..].iter_mut().zip(cells) {
                    *line += &format!(" {} |", cell.unwrap_or_default());
                }
            }
        }
        (!rows.is_empty()).then(|| format!("## {heading}\n\n{}", lines.join("\n")))
    }

    fn cell(&self, row: &Row, column: Column) -> Option<String> {
        Some(match column {
            Column::Measured(subject) => quantity(self.figure(row, subject)?.value, row.unit),
            Column::Cpu(subject) => {
                quantity(self.figure(row, subject)?.cpu_ms?, Unit::Milliseconds)
            }
            Column::Advantage(subject) => {
                quantity(self.advantage(row, subject, row.rivals().1)?, Unit::Ratio)
            }
            Column::Goal => reach(row)?,
            Column::Verdict => if self.is_met(row)? { "met" } else { "**short**" }.into(),
            Column::Note => {
                Some(self.figure(row, Subject::Sqlite)?.note.clone()).filter(|n| !n.is_empty())?
            }
        })
    }

    fn figure(&self, row: &Row, subject: Subject) -> Option<&Figure> {
        self.figures.get(row.name)?.get(&subject)
    }

    /// How many times better than the peer. Only for a rate is more better.
    fn advantage(&self, row: &Row, subject: Subject, peer: Subject) -> Option<f64> {
        let (ours, theirs) = (self.figure(row, subject)?.value, self.figure(row, peer)?.value);
        Some(if row.unit == Unit::PerSecond { ours / theirs } else { theirs / ours })
    }

    fn is_met(&self, row: &Row) -> Option<bool> {
        let (ours, peer) = row.rivals();
        let cpu = |subject| self.figure(row, subject)?.cpu_ms;
        Some(match row.reach {
            Reach::None => return None,
            Reach::Times(times) => self.advantage(row, ours, peer)? >= times,
            Reach::CpuTimes(times) => cpu(peer)? / cpu(ours)? >= times,
            Reach::OverSession(times) => {
                self.advantage(row, ours, Subject::SqliteSession)? >= times
            }
            Reach::AtMost(most) => self.figure(row, Subject::Sqlite)?.value <= most,
        })
    }
}

#[derive(Clone, Copy)]
enum Column {
    Measured(Subject),
    Cpu(Subject),
    Advantage(Subject),
    Goal,
    Verdict,
    Note,
}

fn reach(row: &Row) -> Option<String> {
    Some(match row.reach {
        Reach::None => return None,
        Reach::Times(times) if times < 1.0 => format!("at most {:.1}× slower", 1.0 / times),
        Reach::Times(times) => format!("{times}×"),
        Reach::CpuTimes(times) => format!("{times}× in CPU"),
        Reach::OverSession(times) => format!("{times}× SQLiteSession"),
        Reach::AtMost(most) => format!("at most {}", quantity(most, row.unit)),
    })
}

pub(crate) fn quantity(value: f64, unit: Unit) -> String {
    const KIB: f64 = 1024.0;
    let (value, suffix) = match unit {
        Unit::Count => return format!("{value:.0}"),
        Unit::Milliseconds if value >= 1e3 => (value / 1e3, " s"),
        Unit::Milliseconds if value < 0.1 => (value * 1e3, " µs"),
        Unit::Milliseconds => (value, " ms"),
        Unit::PerSecond => (value, "/s"),
        Unit::Bytes if value >= KIB * KIB => (value / KIB / KIB, " MiB"),
        Unit::Bytes if value >= 10.0 * KIB => (value / KIB, " KiB"),
        Unit::Bytes => (value, " B"),
        Unit::Ratio => (value, "×"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}{suffix}")
}
