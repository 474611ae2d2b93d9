//! The table of results, in Markdown.

/// One figure, and its target.
pub struct Row {
    what: String,
    ours: String,
    peer: String,
    figure: f64,
    limit: Limit,
    unit: &'static str,
}

#[derive(Clone, Copy)]
enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

impl Row {
    /// Our seconds as a multiple of a peer's.
    pub fn ratio(what: &str, ours: f64, (peer, theirs): (&str, f64), limit: f64) -> Self {
        let (what, peer) = (what.to_owned(), format!("{peer}: {}", time(theirs)));
        Self {
            what,
            ours: time(ours),
            peer,
            figure: ours / theirs,
            limit: Limit::AtMost(limit),
            unit: "×",
        }
    }

    /// The limit is in milliseconds.
    pub fn time(what: &str, seconds: f64, limit: f64) -> Self {
        let (what, ours) = (what.to_owned(), time(seconds));
        Self {
            what,
            ours,
            peer: String::new(),
            figure: seconds * 1e3,
            limit: Limit::AtMost(limit),
            unit: " ms",
        }
    }

    /// How many times as fast as a peer.
    pub fn speed_up(what: &str, ours: f64, peer: (&str, f64), least: f64) -> Self {
        let limit = Limit::AtLeast(least);
        Self { figure: peer.1 / ours, limit, ..Self::ratio(what, ours, peer, least) }
    }

    pub fn memory(what: &str, megabytes: f64, limit: f64) -> Self {
        let (what, ours) = (format!("{what}, peak memory"), format!("{megabytes:.1} MB"));
        Self {
            what,
            ours,
            peer: String::new(),
            figure: megabytes,
            limit: Limit::AtMost(limit),
            unit: " MB",
        }
    }

    pub fn rate(what: &str, per_second: f64, least: f64) -> Self {
        let (what, ours) = (what.to_owned(), format!("{per_second:.0}/s"));
        Self {
            what,
            ours,
            peer: String::new(),
            figure: per_second,
            limit: Limit::AtLeast(least),
            unit: "/s",
        }
    }

    pub fn is_met(&self) -> bool {
        match self.limit {
            Limit::AtMost(most) => self.figure <= most,
            Limit::AtLeast(least) => self.figure >= least,
        }
    }

    pub fn print(&self) {
        let figure = format!("{:.2}{}", self.figure, self.unit);
        let target = match self.limit {
            Limit::AtMost(most) => format!("≤ {most}{}", self.unit),
            Limit::AtLeast(least) => format!("≥ {least}{}", self.unit),
        };
        let verdict = if self.is_met() { "met" } else { "MISSED" };
        print_line([&self.what, &self.ours, &self.peer, &figure, &target, verdict]);
    }
}

const WIDTHS: [usize; 6] = [50, 10, 28, 9, 8, 6];

pub fn print_heading() {
    print_line(["Workload", "Piflow", "Against", "Result", "Target", ""]);
    print_line(WIDTHS.map(|width| "-".repeat(width)).each_ref().map(String::as_str));
}

fn print_line(cells: [&str; 6]) {
    let padded = cells.iter().zip(WIDTHS).map(|(cell, width)| format!(" {cell:width$} |"));
    println!("|{}", padded.collect::<String>());
}

fn time(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}
