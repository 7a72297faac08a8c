//! Passes on families of small examples. Single examples are in `tests/files/passes`.

use tegula::runtime::{Device, Options, args};

use crate::run;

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
