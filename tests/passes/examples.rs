//! What each pass does to a small example, and what it must leave alone.

use tegula::runtime::{Device, Options, args};

use crate::run;

macro_rules! example {
    ($name:ident, $passes:literal, $text:literal) => {
        #[test]
        fn $name() {
            insta::assert_snapshot!(run($passes, $text).unwrap().to_string());
        }
    };
}

example!(folds_constants_that_every_executor_agrees_on, "canonicalize,dce", "
testing$func @f(%x: tile<i32>) -> (tile<i32>, tile<2xf16>, tile<i32>, tile<f32>, tile<f32>, tile<i32>) {
  %zero = constant <i32: 0> : tile<i32>
  %seven = constant <i32: 7> : tile<i32>
  %square = muli %seven, %seven : tile<i32>
  %halves = constant <f16: [2048.0, 1.0]> : tile<2xf16>
  %one = constant <f16: 1.0> : tile<2xf16>
  %rounded = addf %halves, %one rounding<positive_inf> : tile<2xf16>
  %undefined = divi %seven, %zero signed : tile<i32>
  %nothing = constant <f32: 0.0> : tile<f32>
  %nan = divf %nothing, %nothing : tile<f32>
  %inexact = sin %nothing : tile<f32>
  %same = addi %zero, %x : tile<i32>
  return %square, %rounded, %undefined, %nan, %inexact, %same : tile<i32>, tile<2xf16>, tile<i32>, tile<f32>, tile<f32>, tile<i32>
}");

example!(
    takes_constant_branches,
    "canonicalize,dce",
    "
testing$func @f(%x: tile<i32>) -> tile<i32> {
  %true = constant <i1: true> : tile<i1>
  %y = if %true -> (tile<i32>) { yield %x : tile<i32> } else { %n = negi %x : tile<i32> yield %n : tile<i32> }
  %z = loop iter_values(%a = %y) : tile<i32> -> tile<i32> {
    if %true { break %a : tile<i32> }
    print \"unreachable\"
    continue %a : tile<i32>
  }
  return %z : tile<i32>
}"
);

example!(
    merges_only_what_is_in_scope,
    "cse",
    "
testing$func @f(%x: tile<i32>, %c: tile<i1>) -> tile<i32> {
  %a = negi %x : tile<i32>
  %r = if %c -> (tile<i32>) {
    %b = negi %x : tile<i32>
    %inner = absi %b : tile<i32>
    yield %inner : tile<i32>
  } else { yield %x : tile<i32> }
  %outer = absi %a : tile<i32>
  %promised = negi %x overflow<no_signed_wrap> : tile<i32>
  return %r : tile<i32>
}"
);

#[test]
fn merges_reductions_with_equal_bodies() {
    let reduce = |name, step| {
        format!("%{name} = reduce %x dim=0 identities=[0 : i32] : _ -> tile<i32> (%a: tile<i32>, %b: tile<i32>) {{
        %c = {step} : tile<i32> yield %c : _ }}")
    };
    let ops = [
        reduce("p", "addi %a, %b"),
        reduce("q", "addi %a, %b"),
        reduce("r", "ori %a, %b"),
        reduce("s", "addi %a, %a"),
    ];
    let module = run("cse", &format!("testing$func @f(%x: tile<8xi32>) {{ {} }}", ops.join(" "))).unwrap();
    assert_eq!(module.to_string().matches("reduce").count(), 3);
}

example!(removes_dead_cycles_and_loads, "dce", "
entry @k(%p: tile<ptr<i32>>, %n: tile<i32>) {
  %first = store_ptr_tko weak %p, %n : tile<ptr<i32>>, tile<i32> -> token
  %unused, %loaded = load_ptr_tko weak %p token=%first : tile<ptr<i32>> -> tile<i32>, token
  %ordered, %acquired = load_ptr_tko acquire device %p : tile<ptr<i32>> -> tile<i32>, token
  %r:3 = for %i in (%n to %n, step %n) : tile<i32> iter_values(%a = %n, %b = %n, %c = %n) -> (tile<i32>, tile<i32>, tile<i32>) {
    %sum = addi %c, %i : tile<i32>
    continue %b, %a, %sum : tile<i32>, tile<i32>, tile<i32>
  }
  %last = store_ptr_tko weak %p, %r#2 token=%loaded : tile<ptr<i32>>, tile<i32> -> token
}");

example!(
    hoists_only_what_is_safe_to_run,
    "licm",
    "
testing$func @f(%x: tile<i32>, %n: tile<i32>) {
  for %i in (%x to %n, step %x) : tile<i32> {
    for %j in (%x to %n, step %x) : tile<i32> {
      %four = constant <i32: 4> : tile<i32>
      %quarter = divi %x, %four signed : tile<i32>
      %row = addi %quarter, %i : tile<i32>
      %risky = divi %x, %n signed : tile<i32>
      %promise = assume div_by<4>, %x : tile<i32>
    }
  }
}"
);

example!(unrolls_short_loops, "unroll{max=3},canonicalize,dce", "
testing$func @f(%x: tile<i8>) -> (tile<i8>, tile<i8>) {
  %low = constant <i8: 100> : tile<i8>
  %high = constant <i8: 200> : tile<i8>
  %step = constant <i8: 40> : tile<i8>
  %short = for unsigned %i in (%low to %high, step %step) : tile<i8> iter_values(%a = %x) -> (tile<i8>) {
    %next = muli %a, %i : tile<i8>
    continue %next : tile<i8>
  }
  %long = for %i in (%high to %low, step %step) : tile<i8> iter_values(%a = %x) -> (tile<i8>) { continue %i : tile<i8> }
  return %short, %long : tile<i8>, tile<i8>
}");

example!(
    proves_asserts_and_masks,
    "ranges,dce",
    "
entry @k(%p: tile<ptr<f32>>, %given: tile<i32>) {
  %n = assume bounded<8, ?>, %given : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  for %i in (%zero to %n, step %one) : tile<i32> {
    %inside = cmpi less_than %i, %n, signed : tile<i32> -> tile<i1>
    assert %inside, \"proved\" : tile<i1>
    %next = addi %i, %n : tile<i32>
    %positive = cmpi greater_than %next, %zero, signed : tile<i32> -> tile<i1>
    assert %positive, \"may wrap\" : tile<i1>
    %seven = constant <i32: 7> : tile<i32>
    %lane = andi %i, %seven : tile<i32>
    %mask = cmpi less_than %lane, %n, unsigned : tile<i32> -> tile<i1>
    %x, %t = load_ptr_tko relaxed device %p, %mask : tile<ptr<f32>>, tile<i1> -> tile<f32>, token
  }
}"
);

example!(
    drops_implied_token_orderings,
    "simplify-tokens,dce",
    "
entry @k(%p: tile<ptr<i32>>, %x: tile<i32>) {
  %fresh = make_token : token
  %a = store_ptr_tko weak %p, %x token=%fresh : tile<ptr<i32>>, tile<i32> -> token
  %b = store_ptr_tko weak %p, %x token=%a : tile<ptr<i32>>, tile<i32> -> token
  %c = print_tko \"apart\" -> token
  %inner = join_tokens %fresh, %a, %c : token
  %all = join_tokens %inner, %b, %c : token
  %d = store_ptr_tko weak %p, %x token=%all : tile<ptr<i32>>, tile<i32> -> token
}"
);

/// What `text` stores through its first parameter, with these as the rest.
fn result(passes: &str, text: &str, [a, b, c]: [i32; 3]) -> i32 {
    let (module, device) = (run(passes, text).unwrap(), Device::cpu_checked());
    let out = device.tensor(&[1], &[0i32]).unwrap();
    let kernel = device.load(&module, &Options::new(device.arch())).unwrap().only_kernel().unwrap();
    kernel.launch_checked([1, 1, 1], &args![&out, a, b, c]).unwrap();
    out.to_vec::<i32>().unwrap()[0]
}

#[test]
fn split_loops_give_the_same_results() {
    let passes = "split-loops,canonicalize,dce";
    for (comparison, operands, signedness) in
        ["less_than", "less_than_or_equal", "greater_than", "greater_than_or_equal"]
            .into_iter()
            .flat_map(|comparison| ["%i, %bound", "%bound, %i"].map(|operands| (comparison, operands)))
            .flat_map(|(comparison, operands)| {
                ["signed", "unsigned"].map(|signedness| (comparison, operands, signedness))
            })
    {
        let flag = if signedness == "unsigned" { signedness } else { "" };
        let text = format!(
            "entry @k(%out: tile<ptr<i32>>, %low: tile<i32>, %high: tile<i32>, %bound: tile<i32>) {{
               %one = constant <i32: 1> : tile<i32>
               %path = for {flag} %i in (%low to %high, step %one) : tile<i32> iter_values(%bits = %one) -> (tile<i32>) {{
                 %test = cmpi {comparison} {operands}, {signedness} : tile<i32> -> tile<i1>
                 %twice = addi %bits, %bits : tile<i32>
                 %next = if %test -> (tile<i32>) {{ yield %twice : tile<i32> }} else {{
                   %odd = addi %twice, %one : tile<i32>
                   yield %odd : tile<i32>
                 }}
                 continue %next : tile<i32>
               }}
               %done = store_ptr_tko weak %out, %path : tile<ptr<i32>>, tile<i32> -> token
             }}"
        );
        let split = run(passes, &text).unwrap().to_string();
        assert_eq!((split.matches(" for ").count(), split.matches(" if ").count()), (2, 0), "{split}");
        for [low, high] in
            [[2, 6], [6, 6], [6, 2], [i32::MAX - 3, i32::MAX], [i32::MIN, i32::MIN + 3], [-4, -1]]
        {
            for bound in [i32::MIN, -3, -1, 0, 2, 4, 5, 6, i32::MAX - 1, i32::MAX] {
                let inputs = [low, high, bound];
                assert_eq!(result(passes, &text, inputs), result("", &text, inputs), "{inputs:?} in {text}");
            }
        }
    }
}

#[test]
fn fusion_keeps_exact_results() {
    for sum in ["addf %product, %c", "addf %c, %product", "subf %product, %c", "subf %c, %product"] {
        let text = format!(
            "entry @k(%out: tile<ptr<i32>>, %i: tile<i32>, %j: tile<i32>, %k: tile<i32>) {{
               %a = itof %i signed : tile<i32> -> tile<f32>
               %b = itof %j signed : tile<i32> -> tile<f32>
               %c = itof %k signed : tile<i32> -> tile<f32>
               %product = mulf %a, %b : tile<f32>
               %sum = {sum} : tile<f32>
               %whole = ftoi %sum signed : tile<f32> -> tile<i32>
               %done = store_ptr_tko weak %out, %whole : tile<ptr<i32>>, tile<i32> -> token
             }}"
        );
        assert!(run("fuse-fma", &text).unwrap().to_string().contains("fma"));
        assert_eq!(result("fuse-fma", &text, [3, -5, 7]), result("", &text, [3, -5, 7]), "{sum}");
        let rounds_otherwise = text.replace("%a, %b :", "%a, %b rounding<zero> :");
        assert!(!run("fuse-fma", &rounds_otherwise).unwrap().to_string().contains("fma"));
    }
}
