//! Puts a pager on the screen: its title, its heading, the lines around its cursor, and its keys.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line as Row;
use ratatui::widgets::Paragraph;
use stallscope_views::browse::{Line, Tone};
use stallscope_views::printable;

use crate::pager::Pager;

const SMALLEST: (u16, u16) = (20, 5);

pub(crate) fn draw(frame: &mut Frame, pager: &mut Pager) {
    let area @ Rect { width, height, .. } = frame.area();
    if width < SMALLEST.0 || height < SMALLEST.1 {
        return frame.render_widget(Paragraph::new("Too small;\nq quits."), area);
    }
    let first = 1 + u16::from(!pager.screen.heading.is_empty());
    pager.height = (height - first - 1).into();
    let top = scroll(pager, width.into());
    let mut put = |row: u16, text: &str, style: Style, left: u16| {
        let paragraph = Paragraph::new(Row::raw(printable(text))).style(style).scroll((0, left));
        frame.render_widget(paragraph, Rect::new(0, row, width, 1));
    };
    put(0, &pager.screen.title, Style::new().reversed().bold(), 0);
    if first > 1 {
        put(1, &pager.screen.heading, Style::new().dim(), pager.left);
    }
    let lines = pager.screen.lines.iter().enumerate().skip(top);
    let rows =
        lines.flat_map(|(index, line)| rows(line, width.into()).into_iter().map(move |text| (index, line, text)));
    for (row, (index, line, text)) in (first..height - 1).zip(rows) {
        let style = match line.tone {
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Quiet => Style::new().dim(),
        };
        put(
            row,
            &text,
            if index == pager.cursor { style.reversed() } else { style },
            if line.wraps { 0 } else { pager.left },
        );
    }
    match &pager.message {
        message if pager.is_typing => {
            let outcome = if message.is_some() { "   (not found)" } else { "" };
            put(height - 1, &format!("/{}{outcome}", pager.search), Style::new(), 0)
        }
        Some(message) => put(height - 1, message, Style::new().bold(), 0),
        None => put(height - 1, pager.screen.keys, Style::new().dim(), 0),
    }
}

/// Returns the first line to show. A screen opens at its top if the cursor shows from there, else with that in the middle. It then moves as little as it can.
fn scroll(pager: &mut Pager, width: usize) -> usize {
    let (lines, cursor) = (&pager.screen.lines, pager.cursor);
    let earliest = |last: usize, room: usize| {
        let heights = lines.iter().take(last + 1).rev().scan(0, |used, line| {
            *used += rows(line, width).len();
            Some(*used)
        });
        last + 1 - heights.take_while(|&used| used <= room).count().max(1)
    };
    let opening = || if earliest(cursor, pager.height) == 0 { 0 } else { earliest(cursor, pager.height / 2) };
    let wanted = pager.top.unwrap_or_else(opening);
    let filling = earliest(lines.len().saturating_sub(1), pager.height);
    *pager.top.insert(wanted.min(filling).clamp(earliest(cursor, pager.height), cursor))
}

fn rows(line: &Line, width: usize) -> Vec<String> {
    if !line.wraps {
        return vec![line.text.clone()];
    }
    let indent = " ".repeat(2 + line.text.len() - line.text.trim_start().len());
    let options = textwrap::Options::new(width).subsequent_indent(&indent);
    textwrap::wrap(&line.text, options).into_iter().map(String::from).collect()
}
