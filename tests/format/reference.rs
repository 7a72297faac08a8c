//! Generates `docs/ops.md` from the op table. `TEGULA_BLESS=1` rewrites the file.

use tegula::ir::{Arity, AttrSpec, OpInfo, OpKind, Presence, Results, Version};

use crate::in_project;

const INTRODUCTION: &str = "# Op reference

Every op of Tile IR 13.1 to 13.5. This page is generated from the op table, `ir/src/ops/table.rs`:
`TEGULA_BLESS=1 cargo test --test format reference` rewrites it.

- **Operands** are in the order of `Module::operands`, under the names of `Role`. `?` marks an optional one and `...` a list.
- **Attributes** have their names in MLIR's generic form. `?` marks an optional one, and `=` gives a default.
- A version in brackets is the first that has that part, where it is later than the op's own.
- **Effects** are those of `OpKind::effects`. A partial op is pure, but undefined for some operands.

The builder has a method for each op, named as here less any `_tko`; see [builder.md](builder.md).
";

fn since(version: Version, info: &OpInfo) -> String {
    if version > info.since { format!(" ({version})") } else { String::new() }
}

fn attribute(spec: &AttrSpec, info: &OpInfo) -> String {
    let suffix = match spec.presence {
        Presence::Required => String::new(),
        Presence::Optional => "?".into(),
        Presence::Default(code) => {
            format!("={}", spec.key.keywords().get(usize::from(code)).unwrap_or(&"false"))
        }
    };
    format!("`{}{suffix}`{}", spec.name, since(spec.since, info))
}

#[deny(clippy::wildcard_enum_match_arm)]
fn row(info: &OpInfo) -> String {
    let operands = info.operands.iter().map(|spec| {
        let suffix = match spec.arity {
            Arity::One => "",
            Arity::Optional => "?",
            Arity::Variadic => "...",
        };
        format!("`{}{suffix}`{}", spec.role, since(spec.since, info))
    });
    let results = match info.results {
        Results::None => "",
        Results::One => "1",
        Results::Token => "token",
        Results::TileAndToken => "tile, token",
        Results::GridAxes => "3",
        Results::Variadic => "any number",
        _ => tegula::ir::no_other_variant(),
    };
    let OpInfo { mnemonic, summary, opcode, since, effects, .. } = info;
    let operands = operands.collect::<Vec<_>>().join(", ");
    let attrs = info.attrs.iter().map(|spec| attribute(spec, info)).collect::<Vec<_>>().join(", ");
    format!(
        "| `{mnemonic}` | {summary} | {operands} | {attrs} | {results} | {effects:?} | {since} | {opcode} |\n"
    )
}

#[test]
fn the_op_reference_is_current() {
    let mut page = INTRODUCTION.to_string();
    for family in OpKind::ALL.chunk_by(|a, b| a.family() == b.family()) {
        page += &format!("\n## {:?}\n\n", family[0].family());
        page += "| Op | Meaning | Operands | Attributes | Results | Effects | Since | Opcode |\n|---|---|---|---|---|---|---|---|\n";
        page.extend(family.iter().map(|kind| row(kind.info())));
    }
    let path = in_project("docs/ops.md");
    if std::env::var_os("TEGULA_BLESS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap().replace('\r', "") == page,
        "run this test with TEGULA_BLESS=1"
    );
}
