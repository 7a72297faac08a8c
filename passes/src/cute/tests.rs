use std::io::Write;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;

fn layout(text: &str) -> Layout {
    text.parse().unwrap()
}

/// Permuted compact layouts, some with gaps and repeats, nested up to two deep.
fn layouts() -> impl Strategy<Value = Layout> {
    let leaf = (
        prop::sample::select(&[1u64, 2, 2, 2, 3, 4, 4, 6, 8]),
        0..100usize,
        prop::sample::select(&[1u64, 1, 1, 1, 1, 1, 2, 3, 0]),
    );
    prop::collection::vec(prop::collection::vec(leaf, 1..3), 1..4).prop_map(|modes| {
        let all = modes.concat();
        let stride = |at: usize| {
            let faster = (0..all.len()).filter(|&other| (all[other].1, other) < (all[at].1, at));
            faster.map(|other| all[other].0 * all[other].2.max(1)).product::<u64>() * all[at].2
        };
        let mut leaves = (0..all.len()).map(|at| Leaf { extent: all[at].0, stride: stride(at) });
        let modes: Vec<_> = modes
            .iter()
            .map(|mode| Layout::flat(&leaves.by_ref().take(mode.len()).collect::<Vec<_>>()))
            .collect();
        if let [only] = &modes[..] { only.clone() } else { Layout::tuple(modes).unwrap() }
    })
}

fn offsets(layout: &Layout) -> impl Iterator<Item = u64> + '_ {
    (0..layout.size()).map_while(|index| layout.offset(index))
}

proptest! {
    #[test]
    fn operations_meet_their_definitions(a in layouts().prop_filter("small", |a| a.size() < 2000), extent in 1..9u64, stride in 0..9u64) {
        prop_assert_eq!(&layout(&a.to_string()), &a);
        prop_assert!(offsets(&a.coalesce()).eq(offsets(&a)));
        let inverse = a.right_inverse();
        prop_assert!(offsets(&inverse).map(|index| a.offset(index).unwrap()).eq(0..inverse.size()));
        let (injective, inner) = (a.filter(), Layout::new(extent, stride).unwrap());
        let left = injective.left_inverse().unwrap();
        prop_assert!(offsets(&injective).map(|offset| left.offset(offset).unwrap()).eq(0..injective.size()));
        let whole = Layout::tuple([injective, a.complement(100).unwrap()]).unwrap();
        prop_assert!(whole.size() >= 100 && whole.right_inverse().size() == whole.size());
        if let (Ok(composed), true) = (a.compose(&inner), inner.cosize() <= a.size()) {
            prop_assert!(offsets(&composed).eq(offsets(&inner).map(|index| a.offset(index).unwrap())));
        }
    }

    #[test]
    fn no_text_panics(text in "[(),:_ 0-9é]{0,24}") {
        if let Ok(parsed) = text.parse::<Layout>() {
            prop_assert_eq!(layout(&parsed.to_string()), parsed);
        }
    }
}

/// Answers lines of `function layout operand`.
const ORACLE: &str = r#"
import sys, pycute
def read(text):
    if text[0] == "[":
        return tuple(map(read, text[1:-1].split(";")))
    return pycute.Layout(*map(eval, text.split(":"))) if ":" in text else int(text)
for function, *operands in [line.split() for line in sys.stdin.readlines()]:
    print(getattr(pycute, function)(*map(read, operands)))
"#;

fn without_idle_strides(layout: &Layout) -> Layout {
    match &layout.0 {
        Node::Leaf(leaf) if leaf.extent == 1 => Layout::flat(&[]),
        Node::Leaf(_) => layout.clone(),
        Node::Tuple(modes) => Layout(Node::Tuple(modes.iter().map(without_idle_strides).collect())),
    }
}

#[test]
fn the_algebra_agrees_with_pycute() {
    if !Command::new("python3").args(["-c", "import pycute"]).output().is_ok_and(|run| run.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "pycute is not installed");
        return eprintln!("skipped: pycute is not installed (pip install --no-deps nvidia-cutlass)");
    }
    let (mut runner, strategy) = (TestRunner::deterministic(), layouts());
    let mut cases: Vec<(String, Layout)> = vec![];
    for round in 0..5000 {
        let [a, b, c] = [(); 3].map(|()| strategy.new_tree(&mut runner).unwrap().current());
        let mut case = |function: &str, operand: &str, result: Result| {
            cases.extend(result.ok().map(|result| (format!("{function} {a} {operand}\n"), result)));
        };
        case("coalesce", "", Ok(a.coalesce()));
        case("filter", "", Ok(a.filter()));
        case("complement", &(round + 1).to_string(), a.complement(round + 1));
        // pycute gives up at a mode of stride 0. Ours passes over it, and is checked against the definition.
        if a.filter().size() == a.size() {
            case("right_inverse", "", Ok(a.right_inverse()));
            case("left_inverse", "", a.left_inverse());
        }
        let (text, tiler) = match (round % 2, a.modes().len()) {
            (0, 2) => (format!("[{b};{c}]"), Tiler::ByMode(vec![b.into(), c.into()])),
            _ => (b.to_string(), b.into()),
        };
        case("composition", &text, a.compose(tiler.clone()));
        case("logical_divide", &text, a.logical_divide(tiler.clone()));
        case("zipped_divide", &text, a.zipped_divide(tiler.clone()));
        case("tiled_divide", &text, a.tiled_divide(tiler.clone()));
        case("logical_product", &text, a.logical_product(tiler.clone()));
        case("zipped_product", &text, a.zipped_product(tiler.clone()));
        case("tiled_product", &text, a.tiled_product(tiler));
    }
    let mut python = Command::new("python3")
        .args(["-c", ORACLE])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let questions: String = cases.iter().map(|case| case.0.as_str()).collect();
    python.stdin.take().unwrap().write_all(questions.as_bytes()).unwrap();
    let answers = String::from_utf8(python.wait_with_output().unwrap().stdout).unwrap();
    for ((question, ours), theirs) in cases.iter().zip(answers.lines()) {
        assert_eq!(without_idle_strides(ours), without_idle_strides(&layout(theirs)), "{question}");
    }
    assert_eq!(answers.lines().count(), cases.len());
    assert!(cases.len() > 35_000, "only {} operations were defined", cases.len());
    eprintln!("{} results agree", cases.len());
}

#[test]
fn products_interleave_or_abut() {
    let (block, grid) = (layout("(2,2):(1,2)"), layout("(2,3):(3,1)"));
    assert_eq!(block.blocked_product(&grid), Ok(layout("((2,2),(2,3)):((1,12),(2,4))")));
    assert_eq!(block.raked_product(&grid), Ok(layout("((2,2),(3,2)):((12,1),(4,2))")));
}

#[test]
fn both_forms_put_the_same_elements_in_each_thread() {
    let tv = layout("((4,8,2),(2,2)):((32,1,0),(16,8))");
    let distributed = tv.to_distributed(&[16, 8]).unwrap();
    for thread in 0..64 {
        let column_major = (0..4).map(|value| tv.offset_of(&[thread, value]).unwrap() as u32);
        let row_major = column_major.map(|index| index % 16 * 8 + index / 16);
        assert!(distributed.elements_of(thread as u32).eq(row_major));
    }
    assert_eq!(Layout::from_distributed(&distributed, &[16, 8]), Ok(tv));
}

#[test]
fn errors_say_why() {
    for (text, why) in [
        ("128:1", "two modes"),
        ("(48,4)", "powers of two"),
        ("(16,8)", "16 threads"),
        ("(32,4):(3,1)", "a step of 3"),
        ("(32,8):(1,32)", "a step of 128"),
        ("(32,4):(1,16)", "overlap"),
        ("(32,2):(1,64)", "no thread holds element 32"),
        ("(32,4):1", "nested differently"),
        ("(32,4", "column 6"),
        ("(0,4)", "is empty"),
        ("(4294967296,4294967296)", "past 2^62"),
    ] {
        let error = text.parse().and_then(|tv: Layout| tv.to_distributed(&[16, 8])).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
    assert!(layout("(4,6):(6,1)").compose(layout("6:1")).is_err());
    assert!(layout("(2,2):(1,3)").complement(24).is_err());
    assert!("(".repeat(100_000).parse::<Layout>().is_err());
}
