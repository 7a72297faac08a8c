//! The custom syntax of each op, as templates that drive both the printer and the parser.
//!
//! | In a template | Stands for |
//! |---|---|
//! | `%role` | the operands of a group |
//! | `^role` | their types |
//! | `~role` | their types, or just one if all are the same |
//! | `#name` | the attribute that the op table names so |
//! | `$` | the result types |
//! | `&` | the one type of all the results |
//! | `{...}` | an optional part, present when its first operand group or attribute is |
//! | `*` | a part with code of its own: a region, or the lists of `make_tensor_view` |
//!
//! All else stands for itself.

use std::sync::LazyLock;

use crate::{AttrKey, OpKind, Role};

#[derive(Debug)]
pub(super) enum Piece {
    Literal(&'static str),
    Operands(Role),
    Types(Role),
    SharedType(Role),
    Attr(AttrKey),
    ResultTypes,
    SharedResultType,
    Optional(Vec<Piece>),
    Special,
}

fn template(kind: OpKind) -> &'static str {
    use OpKind::*;
    match kind {
        AbsF | AbsI | Ceil | Cos | CosH | Floor | Log | Log2 | NegF | Sin | SinH | Tan => " %source : $",
        Exp | TanH => " %source{ rounding<#rounding_mode>} : $",
        Exp2 | Rsqrt => " %source{ #flush_to_zero} : $",
        Sqrt => " %source{ rounding<#rounding_mode>}{ #flush_to_zero} : $",
        NegI => " %source{ overflow<#overflow>} : $",
        AndI | Atan2 | FPowF | MulHiI | OrI | RemF | XorI => " %lhs, %rhs : $",
        AddF | DivF | MulF | SubF => " %lhs, %rhs{ rounding<#rounding_mode>}{ #flush_to_zero} : $",
        Fma => " %lhs, %rhs, %acc{ rounding<#rounding_mode>}{ #flush_to_zero} : $",
        MaxF | MinF => " %lhs, %rhs{ #flush_to_zero}{ #propagate_nan} : $",
        FPowI => " %lhs, %rhs : $, ^rhs",
        AddI | MulI | ShlI | SubI => " %lhs, %rhs{ overflow<#overflow>} : $",
        MaxI | MinI | RemI | ShrI => " %lhs, %rhs #signedness : $",
        DivI => " %lhs, %rhs #signedness{ rounding<#rounding>} : $",
        CmpF => " #comparison_predicate #comparison_ordering %lhs, %rhs : ^lhs -> $",
        CmpI => " #comparison_predicate %lhs, %rhs, #signedness : ^lhs -> $",
        Bitcast | Broadcast | IntToPtr | Pack | PtrToInt | PtrToPtr | Reshape | Unpack => {
            " %source : ^source -> $"
        }
        ExtI => " %source #signedness : ^source -> $",
        FToF => " %source{ rounding<#rounding_mode>} : ^source -> $",
        FToI => " %source #signedness{ rounding<#rounding_mode>}{ #saturating} : ^source -> $",
        IToF => " %source #signedness{ rounding<#rounding_mode>} : ^source -> $",
        TruncI => " %source{ overflow<#overflow>} : ^source -> $",
        Offset => " %pointer, %offset : ^pointer, ^offset -> $",
        Select => " %condition, %lhs, %rhs : ^condition, $",
        Assume => " #predicate, %source : $",
        Cat => " %lhs, %rhs dim = #dim : ^lhs, ^rhs -> $",
        Constant => " *",
        Extract => " %source[%indices] : ^source -> $",
        Insert => " %source, %destination[%indices] : ^source, $",
        Iota | MakeToken => " : $",
        Permute => " %source #permutation : ^source -> $",
        MmaF => " %lhs, %rhs, %acc{ #fast_acc} : ^lhs, ^rhs, $",
        MmaFScaled => " %lhs, %rhs, %acc, %lhs_scale, %rhs_scale : ^lhs, ^rhs, $, ^lhs_scale, ^rhs_scale",
        MmaI => " %lhs, %rhs, %acc #signedness_lhs #signedness_rhs : ^lhs, ^rhs, $",
        Reduce => " %values dim=#dim identities=#identities : ^values -> $*",
        Scan => " %values dim=#dim reverse=#reverse identities=#identities : ^values -> $*",
        Break | Continue | Return | Yield => "{ %values : ^values}",
        For | If | Loop => "*",
        GetIndexSpaceShape | GetTensorShape => " %view : ^view*",
        MakeGatherScatterView | MakePartitionView | MakeStridedView => " %view : $",
        MakeTensorView => " %pointer, *",
        Alloca => " num_elem = #num_elem, alignment = #alignment{ #global} : $",
        AtomicCas => {
            " #memory_ordering_semantics #memory_scope %pointer, %expected, %value{, %mask}{ token=%token} \
             : ^pointer, ^value{, ^mask} -> $"
        }
        AtomicRmw => {
            " #memory_ordering_semantics #memory_scope %pointer, #mode, %value{, %mask}{ token=%token} \
             : ^pointer, ^value{, ^mask} -> $"
        }
        AtomicRedView => {
            " #memory_ordering_semantics #memory_scope %view[%indices], #mode, %value{ token = %token}\
             { inbounds = #inbounds} : ^value, ^view{, ~indices} -> $"
        }
        GetGlobal => " #name : $",
        JoinTokens => " %values : $",
        LoadPtr => {
            " #memory_ordering_semantics{ #memory_scope} %pointer{, %mask}{, %padding}{ token=%token}\
             { optimization_hints = #optimization_hints} : ^pointer{, ^mask}{, ^padding} -> $"
        }
        StorePtr => {
            " #memory_ordering_semantics{ #memory_scope} %pointer, %value{, %mask}{ token=%token}\
             { optimization_hints = #optimization_hints} : ^pointer, ^value{, ^mask} -> $"
        }
        LoadView => {
            " #memory_ordering_semantics{ #memory_scope} %view[%indices]{ token = %token}\
             { optimization_hints = #optimization_hints}{ inbounds = #inbounds} : ^view{, ~indices} -> $"
        }
        StoreView => {
            " #memory_ordering_semantics{ #memory_scope} %value, %view[%indices]{ token = %token}\
             { optimization_hints = #optimization_hints}{ inbounds = #inbounds} : ^value, ^view{, ~indices} -> $"
        }
        MultimemLoadReduceView => {
            " #memory_ordering_semantics{ #memory_scope} %view[%indices]{ token = %token}\
             { inbounds = #inbounds}{ #reduction} : ^view{, ~indices}{, ^token} -> $"
        }
        MultimemReduceView => {
            " #memory_ordering_semantics #memory_scope %view, %value[%indices]\
             { token = %token}{ inbounds = #inbounds}{ #reduction} : ^view, ^value{, ~indices}{, ^token} -> $"
        }
        MultimemStoreView => {
            " #memory_ordering_semantics{ #memory_scope} %view, %value[%indices]{ token = %token}\
             { inbounds = #inbounds} : ^view, ^value{, ~indices}{, ^token} -> $"
        }
        MemoryFenceAlias => " %token",
        Assert => " %condition, #message : ^condition",
        GdcLaunchDependents | GdcWait => "{ token = %token} -> $",
        GetNumTileBlocks | GetTileBlockId => " : &",
        Print => " #str{, %values}{ token=%token}{ : ^values} -> $",
    }
}

/// Reads pieces up to the end of `rest` or of the optional part that it starts in.
fn compile(kind: OpKind, rest: &mut &'static str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    loop {
        let (literal, tail) = rest.split_at(rest.find(|c| "%^~#$&{}*".contains(c)).unwrap_or(rest.len()));
        pieces.extend((!literal.is_empty()).then_some(Piece::Literal(literal)));
        let Some((sigil, tail)) = tail.split_at_checked(1) else { return pieces };
        *rest = tail;
        let mut name = || {
            let end = rest.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(rest.len());
            let name;
            (name, *rest) = rest.split_at(end);
            name
        };
        let role = |name| Role::from_keyword(name).expect("a template names an operand group");
        pieces.push(match sigil {
            "%" => Piece::Operands(role(name())),
            "^" => Piece::Types(role(name())),
            "~" => Piece::SharedType(role(name())),
            "#" => {
                let name = name();
                let spec = kind.info().attrs.iter().find(|spec| spec.name == name);
                Piece::Attr(spec.expect("a template names an attribute of its op").key)
            }
            "$" => Piece::ResultTypes,
            "&" => Piece::SharedResultType,
            "*" => Piece::Special,
            "{" => Piece::Optional(compile(kind, rest)),
            _ => return pieces,
        });
    }
}

/// What follows the mnemonic of `kind`.
pub(super) fn pieces(kind: OpKind) -> &'static [Piece] {
    static ALL: LazyLock<Vec<Vec<Piece>>> =
        LazyLock::new(|| OpKind::ALL.iter().map(|&kind| compile(kind, &mut template(kind))).collect());
    &ALL[kind as usize]
}

/// The piece that decides whether an optional part is present.
pub(super) fn anchor(optional: &[Piece]) -> &Piece {
    optional.iter().find(|piece| !matches!(piece, Piece::Literal(_))).expect("an optional part has an anchor")
}
