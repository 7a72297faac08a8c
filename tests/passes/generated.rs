//! Every pass must keep the results of generated programs. `TEGULA_SEEDS=START..END` runs others.

use tegula::differential::{Reference, run};
use tegula::ir::{
    Assumption, Attr, Builder, Comparison, DebugId, Family, Module, Op, OpKind, OpenType, Role, Signedness,
    TypeData,
};
use tegula::passes::analysis::range::Ranges;
use tegula::passes::{Pipeline, infer_types, transform};
use tegula::runtime::{Device, Options};
use tegula::smith::Program;

fn programs() -> impl Iterator<Item = (u64, Program)> {
    let seeds = std::env::var("TEGULA_SEEDS").unwrap_or("0..40".into());
    let (start, end) = seeds.split_once("..").expect("TEGULA_SEEDS is START..END");
    (start.parse().unwrap()..end.parse().unwrap()).map(|seed| (seed, Program::from_seed(seed)))
}

/// Runs `module` in place of the program's own, with every check for undefined behaviour and races.
fn assert_same_results(program: &Program, reference: &Reference, module: Module, what: &str) {
    let (module, device) = (module.verify().expect(what), Device::cpu_checked());
    let result = run(program, &module, &device, &Options::new(device.arch())).expect(what);
    assert_eq!(reference.difference(&result), None, "{what}");
}

/// Adds what the generator never makes: joins with needless operands, and tests of a loop's counter.
fn with_redundancy(module: &Module) -> Module {
    let mut m = module.clone();
    for op in module.walk_all() {
        if let Some(token) = m.token(op) {
            let earlier = m.def_op(token).and_then(|source| m.token(source)).unwrap_or(token);
            let joined = m.build_before(op, |b| {
                b.make_token().and_then(|fresh| b.join_tokens(&[earlier, fresh, token]))
            });
            m.set_group(op, Role::Token, &[joined.unwrap()]);
        } else if m.kind(op) == OpKind::For {
            let (lower, body) = (m.operands(op)[0], m.regions(op)[0]);
            let (counter, sign) =
                (m.args(body)[0], if m.unsigned_cmp(op) { Signedness::Unsigned } else { Signedness::Signed });
            let check = |b: &mut Builder, comparison| {
                let holds = b.cmpi(comparison, counter, lower, sign)?;
                b.assert(holds, "the wrong branch").map(|()| [])
            };
            let added = m.build_before(m.terminator(body), |b| {
                let is_later = b.cmpi(Comparison::GreaterThan, counter, lower, sign)?;
                b.if_else(is_later, |b| check(b, Comparison::NotEqual), |b| check(b, Comparison::Equal))
            });
            added.unwrap();
        }
    }
    m
}

#[test]
fn passes_keep_results_and_locations() {
    let all = "canonicalize,licm,split-loops,unroll,ranges,simplify-tokens,cse,dce,canonicalize,dce";
    let mut changed = std::collections::BTreeSet::new();
    let pipelines =
        ["canonicalize", "cse", "dce", "licm", "ranges", "simplify-tokens", "split-loops", "unroll", all];
    for (seed, program) in programs() {
        let (reference, input) = (Reference::of(&program).unwrap(), with_redundancy(&program.module));
        let before = input.to_string();
        let is_placed = |m: &Module| {
            m.walk_all().all(|op| m.kind(op).is_terminator() || m.location(op) != DebugId::UNKNOWN)
        };
        for passes in pipelines {
            let what = format!("seed {seed}, {passes}");
            let module = Pipeline::parse(passes).unwrap().run(input.clone()).expect(&what);
            assert!(is_placed(&module) || !is_placed(&input), "{what}");
            if module.to_string() != before {
                changed.insert(passes);
                assert_same_results(&program, &reference, module.into_inner(), &what);
            }
        }
        let simplified = transform::simplify(&program.module).into_inner();
        assert_same_results(&program, &reference, simplified, &format!("seed {seed}, simplify"));
    }
    assert_eq!(changed.len(), pipelines.len(), "only these changed any program: {changed:?}");
}

fn is_in_combination(m: &Module, op: Op) -> bool {
    m.ancestors(op).any(|around| m.kind(around).family() == Family::Contraction)
}

/// Each range becomes an `assume`, which the interpreter checks.
#[test]
fn ranges_hold() {
    for (seed, program) in programs() {
        let (mut m, ranges) = (Module::clone(&program.module), Ranges::of(&program.module));
        for op in program.module.walk_all().filter(|&op| !is_in_combination(&program.module, op)) {
            for &value in program.module.operands(op) {
                if let Some(range) = ranges.get(value) {
                    let promise = Assumption::Bounded { lower: Some(range.min), upper: Some(range.max) };
                    m.insert_new(
                        op,
                        OpKind::Assume,
                        &[&[value]],
                        &[Attr::Assumption(promise)],
                        &[m.ty(value)],
                    );
                }
            }
        }
        assert_same_results(&program, &Reference::of(&program).unwrap(), m, &format!("seed {seed}"));
    }
}

/// Fusion changes rounding, so `examples.rs` checks its results on numbers that are exact.
#[test]
fn fusion_only_touches_products_and_sums() {
    let count = |m: &Module, kinds: &[OpKind]| m.walk_all().filter(|&op| kinds.contains(&m.kind(op))).count();
    for (seed, program) in programs() {
        let mut fused = Module::clone(&program.module);
        transform::fuse_fma(&mut fused);
        let added = count(&fused, &[OpKind::Fma]) - count(&program.module, &[OpKind::Fma]);
        for kinds in [&[OpKind::MulF][..], &[OpKind::AddF, OpKind::SubF]] {
            assert_eq!(count(&program.module, kinds) - count(&fused, kinds), added, "seed {seed}");
        }
        fused.verify().unwrap();
    }
}

#[test]
fn inference_restores_erased_types() {
    for (seed, program) in programs() {
        let mut m = Module::clone(&program.module);
        for op in program.module.walk_all() {
            let (kind, args) = (
                m.kind(op),
                program.module.regions(op).iter().flat_map(|&region| program.module.args(region)),
            );
            for &value in program.module.results(op).iter().chain(args) {
                let Some(known) = m.type_of(value).known_tile() else { continue };
                let open = match (kind, kind.family()) {
                    (OpKind::Broadcast | OpKind::Extract | OpKind::Reshape, _) => {
                        OpenType { element: None, ..known }
                    }
                    (_, Family::Conversion) => OpenType { shape: None, ..known },
                    (OpKind::Assume | OpKind::Cat | OpKind::Insert | OpKind::Permute, _) => {
                        OpenType::default()
                    }
                    // A region that never yields says nothing about the results of its op.
                    (OpKind::If | OpKind::Loop, _) if m.def_op(value).is_some() && !is_given(&m, op) => {
                        continue;
                    }
                    (_, Family::Tile | Family::View | Family::Runtime)
                    | (OpKind::Alloca | OpKind::GetGlobal, _) => continue,
                    _ => OpenType::default(),
                };
                let ty = m.intern(TypeData::Open(open));
                m.set_type(value, ty);
            }
        }
        infer_types(&mut m).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(m.to_string(), program.module.to_string(), "seed {seed}");
    }
}

fn is_given(m: &Module, op: Op) -> bool {
    let mut exits = m.regions(op).iter().flat_map(|&region| m.exits(region));
    exits.any(|exit| m.exit_target(exit) == Some(op) && m.kind(exit) != OpKind::Continue)
}
