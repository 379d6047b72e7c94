//! Flame graphs as SVG files, of one profile or of the change between two. They hold no script.

use std::hash::{DefaultHasher, Hash, Hasher};

use askama::Template;
use stallscope_hotspots::Hotspots;

use super::difference::{DifferenceReport, amount, change};
use crate::lines::clipped;
use crate::printable;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const TOP: usize = 52;
const ROW: usize = 18;
const LETTER_WIDTH: f64 = 7.25;
const NARROWEST: f64 = 0.3;
const DEEPEST: usize = 256;

#[derive(Template)]
#[template(path = "flame.svg", escape = "html")]
struct Graph {
    title: String,
    legend: String,
    frames: Vec<Frame>,
}

struct Frame {
    left: f64,
    width: f64,
    top: usize,
    look: Look,
}

struct Look {
    name: String,
    figures: String,
    colour: String,
}

pub fn of_profile(hotspots: &Hotspots) -> String {
    let (tree, profile) = (hotspots.flame(), hotspots.profile);
    let look = |node: usize| {
        let figures = format!("{:.2}%", 100.0 * tree.nodes[node].share);
        let Some(function) = hotspots.functions().get(tree.nodes[node].function).filter(|_| node > 0) else {
            return Look { name: "all".into(), figures, colour: "#ddd".into() };
        };
        let (name, module, mut hasher) = (function.label(profile), function.module_path(profile), DefaultHasher::new());
        name.hash(&mut hasher);
        let hue = match () {
            () if module.starts_with("[kernel") => 200,
            () if module.starts_with('[') || module.contains(".so") => 55,
            () => 12,
        };
        Look { name, figures, colour: format!("hsl({},75%,75%)", hue + hasher.finish() % 24) }
    };
    let frames = lay_out(&|node| (tree.nodes[node].share, &tree.nodes[node].children), &look);
    let legend =
        format!("{}. Callers are on top. The kernel is blue, and libraries are yellow.", super::extent(hotspots));
    Graph { title: profile.command.join(" "), legend, frames }.to_string()
}

/// A frame is as wide as both sides together, so that code which only one of them has is seen.
pub fn of_difference(report: &DifferenceReport) -> String {
    let (difference, stacks) = (report.difference, &report.difference.stacks);
    let largest = stacks.iter().map(|it| it.own.change().abs()).fold(f64::MIN_POSITIVE, f64::max);
    let look = |node: usize| {
        let (stack, scale) = (&stacks[node], &difference.scale);
        let [a, b] = stack.total.amounts.map(|it| amount(scale, it));
        let depth = (stack.own.change().abs() / largest).sqrt();
        let colour = match stack.own.is_clear(difference.whole()) {
            true => format!("hsl({},85%,{:.0}%)", if stack.own.change() > 0.0 { 5 } else { 215 }, 92.0 - 27.0 * depth),
            false => "#e6e6e6".into(),
        };
        let name = if node == 0 { "all".into() } else { difference.names[stack.name].clone() };
        Look { name, figures: format!("A {a}, B {b}, {} in itself", change(scale, &stack.own)), colour }
    };
    let frames = lay_out(&|node| (stacks[node].total.amounts.iter().sum(), &stacks[node].children), &look);
    let [a, b] = &report.files;
    let legend = format!("Red has more of its own in B ({b}) than in A ({a}), and blue less. Width is both together.");
    Graph { title: report.summary(), legend, frames }.to_string()
}

/// `shape` gives a node's size and children. The root is node 0.
fn lay_out<'a>(shape: &dyn Fn(usize) -> (f64, &'a Vec<usize>), look: &dyn Fn(usize) -> Look) -> Vec<Frame> {
    let scale = (WIDTH - 2.0 * MARGIN) / shape(0).0.max(f64::MIN_POSITIVE.sqrt());
    let (mut frames, mut waiting) = (Vec::new(), vec![(0, MARGIN, 0)]);
    while let Some((node, mut left, depth)) = waiting.pop() {
        let (size, children) = shape(node);
        frames.push(Frame { left, width: size * scale, top: TOP + depth * ROW, look: look(node) });
        let mut children = children.clone();
        children.sort_by(|&a, &b| shape(b).0.total_cmp(&shape(a).0));
        for child in children.into_iter().take_while(|&it| depth < DEEPEST && shape(it).0 * scale >= NARROWEST) {
            waiting.push((child, left, depth + 1));
            left += shape(child).0 * scale;
        }
    }
    frames
}

impl Graph {
    fn height(&self) -> usize {
        self.frames.iter().map(|frame| frame.top).max().unwrap_or(TOP) + 2 * ROW
    }
}

impl Frame {
    fn caption(&self) -> String {
        let room = ((self.width - 6.0) / LETTER_WIDTH) as usize;
        if room < 3 { String::new() } else { shown(&self.look.name, room) }
    }
}

/// XML forbids these two characters besides the controls.
fn shown(text: &str, most: usize) -> String {
    clipped(&printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"), most)
}
