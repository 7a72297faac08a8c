//! Draws which thread holds which element.

use std::fmt::Write;

use tegula_passes::layout::Layout;

const CELL_WIDTH: usize = 46;
const CELL_HEIGHT: usize = 18;
const HEADER: usize = 44;
/// Of a larger tile only the first rows and columns are drawn.
const MAX_ROWS: usize = 128;
const MAX_COLUMNS: usize = 64;

fn escaped(text: &str) -> String {
    let escape = |letter: char| match letter {
        '<' | '>' | '&' | '"' | '\'' => format!("&#{};", u32::from(letter)),
        _ if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') => {
            letter.escape_default().to_string()
        }
        _ => letter.to_string(),
    };
    text.chars().map(escape).collect()
}

/// The last dimension runs across and the others down. Hue tells warps apart, and shade their lanes.
pub(super) fn draw(title: &str, shape: &[usize], layout: &Layout) -> String {
    let all_columns = shape.last().copied().unwrap_or(1);
    let (rows, columns) =
        ((layout.elements() as usize / all_columns).min(MAX_ROWS), all_columns.min(MAX_COLUMNS));
    let (width, height) = ((columns * CELL_WIDTH).max(720), rows * CELL_HEIGHT + HEADER);
    let part = if rows * columns < layout.elements() as usize {
        format!("first {rows} x {columns} of ")
    } else {
        String::new()
    };
    let copies = 1 << layout.copy_bits().count_ones();
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"monospace\" font-size=\"10\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"4\" y=\"16\" font-size=\"13\">{}</text>\n\
         <text x=\"4\" y=\"34\">{part}{shape:?}; each cell is thread:register; threads that hold each element: {copies}</text>\n",
        escaped(title)
    );
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let index = (row * all_columns + column) as u32;
        let selecting = layout.threads().iter().enumerate().filter(|(_, bit)| index & **bit != 0);
        let thread: u32 = selecting.map(|(at, _)| 1 << at).sum();
        let (hue, lightness) = ((thread / 32 * 137 + 210) % 360, 92 - thread % 4 * 5 - thread / 4 % 2 * 12);
        let (x, y) = (column * CELL_WIDTH, HEADER + row * CELL_HEIGHT);
        // Writing to a string cannot fail.
        let _ = writeln!(
            svg,
            "<rect x=\"{x}\" y=\"{y}\" width=\"{CELL_WIDTH}\" height=\"{CELL_HEIGHT}\" fill=\"hsl({hue},70%,{lightness}%)\" stroke=\"white\"/>\
             <text x=\"{}\" y=\"{}\">{thread}:{}</text>",
            x + 3,
            y + 13,
            layout.register_of(index),
        );
    }
    svg + "</svg>\n"
}
