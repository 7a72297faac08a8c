//! Types.

use super::Parser;
use super::attrs::Parsed;
use super::scanner::Result;
use crate::limits::MAX_RANK;
use crate::{
    Element, OpenType, Padding, PointerKind, PointerType, ScalarType, Shape, TensorView, TiledView, Tiling,
    Type, TypeData,
};

const TYPE_NAMES: &[&str] =
    &["tile", "token", "tensor_view", "partition_view", "strided_view", "gather_scatter_view", "_"];

impl Parser<'_> {
    /// Whether a type that a value can have is next.
    pub(super) fn peek_type(&mut self) -> bool {
        self.s.peek("!") || TYPE_NAMES.iter().any(|name| self.s.peek(name))
    }

    /// Takes the dialect's prefix, or else gives what an alias stands for.
    fn type_alias(&mut self) -> Result<Option<std::rc::Rc<Parsed>>> {
        if self.s.eat_prefix("!cuda_tile.") || !self.s.peek("!") {
            Ok(None)
        } else {
            Ok(Some(self.alias("!")?.0))
        }
    }

    pub(super) fn ty(&mut self) -> Result<Type> {
        let start = self.s.mark();
        let data = self.type_data()?;
        data.check().or_else(|problem| self.s.error_at(start, problem))?;
        self.check_count(self.m.type_count(), "types")?;
        Ok(self.m.intern(data))
    }

    fn type_data(&mut self) -> Result<TypeData> {
        let start = self.s.mark();
        match self.type_alias()?.as_deref() {
            Some(Parsed::Type(ty)) => return Ok(self.m.type_data(*ty).clone()),
            Some(Parsed::Element(element)) => return Ok(TypeData::Bare(*element)),
            Some(_) => return self.s.error_at(start, "expected an alias of a type"),
            None => {}
        }
        match self.s.eat_one_of(TYPE_NAMES).map(|name| TYPE_NAMES[name]) {
            Some("tile") => self.tile(),
            Some("token") => Ok(TypeData::Token),
            Some("_") => Ok(TypeData::Open(OpenType::default())),
            Some("tensor_view") => self.tensor_view().map(TypeData::TensorView),
            Some(view) => self.nested(|parser| parser.tiled_view(view)).map(TypeData::TiledView),
            None if self.s.peek("ptr") => self.element().map(TypeData::Bare),
            None => self
                .eat_scalar_type()
                .map_or_else(|| self.s.expected("a type"), |ty| Ok(TypeData::Bare(ty.into()))),
        }
    }

    /// `(a, b)` or a single type.
    pub(super) fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.s.peek("(") { self.list("(", ")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    pub(super) fn eat_scalar_type(&mut self) -> Option<ScalarType> {
        let alternative = self.s.eat("f8E5M3FNU").then_some(ScalarType::F8E5M3FNU);
        alternative.or_else(|| self.s.eat_one_of(ScalarType::KEYWORDS).map(|code| ScalarType::ALL[code]))
    }

    pub(super) fn scalar_type(&mut self) -> Result<ScalarType> {
        let start = self.s.mark();
        match self.nested(Self::element)? {
            Element::Scalar(scalar) => Ok(scalar),
            pointer => self.s.error_at(start, format_args!("expected a number type, found {pointer}")),
        }
    }

    pub(super) fn element(&mut self) -> Result<Element> {
        let start = self.s.mark();
        match self.type_alias()?.as_deref() {
            Some(Parsed::Element(element)) => return Ok(*element),
            Some(_) => return self.s.error_at(start, "expected an alias of a number or pointer type"),
            None => {}
        }
        if !self.s.eat("ptr") {
            return self
                .eat_scalar_type()
                .map_or_else(|| self.s.expected("a number or pointer type"), |ty| Ok(ty.into()));
        }
        let pointee = self.s.expect("<").and_then(|()| self.scalar_type())?;
        let kind = self.s.eat(",").then(|| self.pointer_kind()).transpose()?;
        self.s.expect(">").map(|()| Element::Pointer(PointerType { pointee, kind }))
    }

    fn pointer_kind(&mut self) -> Result<PointerKind> {
        self.s.eat("#cuda_tile.ptr_attr");
        let code = self.s.expect("<").and_then(|()| self.s.one_of(PointerKind::KEYWORDS))?;
        self.s.expect(">").map(|()| PointerKind::ALL[code])
    }

    /// Extents with an `x` after each.
    fn extents(&mut self) -> Result<Vec<Option<i64>>> {
        let mut extents = Vec::new();
        while extents.len() <= MAX_RANK && (self.s.peek_digit() || self.s.peek("?")) {
            extents.push(if self.s.eat("?") { None } else { Some(self.s.digits("an extent")?) });
            if !self.s.eat_prefix("x") {
                return self.s.expected("`x` after an extent");
            }
        }
        Ok(extents)
    }

    pub(super) fn tile(&mut self) -> Result<TypeData> {
        self.s.expect("<")?;
        let start = self.s.mark();
        let mut shape = None;
        if !self.s.eat_prefix("*x") {
            shape = self.extents()?.into_iter().map(|extent| usize::try_from(extent?).ok()).collect();
            if shape.is_none() {
                return self.s.error_at(start, "the shape of a tile must be static");
            }
        }
        let element = if self.s.eat("_") { None } else { Some(self.element()?) };
        self.s.expect(">").map(|()| OpenType { shape, element }.into())
    }

    /// An integer or `?`.
    pub(super) fn dynamic(&mut self, what: &str) -> Result<Option<i64>> {
        if self.s.eat("?") { Ok(None) } else { self.s.integer(what).map(Some) }
    }

    fn tensor_view(&mut self) -> Result<TensorView> {
        self.s.expect("<")?;
        let (shape, element, mut strides) = (self.extents()?, self.scalar_type()?, Vec::new());
        if !shape.is_empty() {
            self.s.expect_all(", strides =")?;
            strides = self.list("[", "]", |parser| parser.dynamic("a stride or `?`"))?;
        }
        let has_more = self.s.eat(",");
        if has_more && shape.is_empty() && self.s.peek("strides") {
            return self.s.error_at(self.s.offset, "a tensor view of rank 0 has no strides");
        }
        let pointer_kind = has_more.then(|| self.pointer_kind()).transpose()?;
        self.s.expect(">").map(|()| TensorView { element, shape, strides, pointer_kind })
    }

    pub(super) fn sizes<T: From<Vec<usize>>>(&mut self, what: &str) -> Result<T> {
        self.list("[", "]", |parser| parser.s.integer(what)).map(T::from)
    }

    fn tiled_view(&mut self, name: &str) -> Result<TiledView> {
        self.s.expect_all("< tile = (")?;
        let mut tile_shape = Shape::new();
        while tile_shape.len() <= MAX_RANK
            && !self.s.peek(")")
            && (tile_shape.is_empty() || self.s.eat_prefix("x"))
        {
            tile_shape.push(self.s.digits("a static tile extent")?);
        }
        self.s.expect_all("),")?;
        let mut tiling = Tiling::Partition;
        if name == "strided_view" {
            self.s.expect_all("traversal_strides =")?;
            tiling = Tiling::Strided { traversal_strides: self.sizes("a positive traversal stride")? };
            self.s.expect(",")?;
        }
        let mut padding = None;
        if self.s.eat("padding_value") {
            padding = Some(Padding::ALL[self.s.expect("=").and_then(|()| self.s.one_of(Padding::KEYWORDS))?]);
            self.s.expect(",")?;
        }
        let start = self.s.mark();
        let tensor = match self.type_data()? {
            TypeData::TensorView(tensor) => tensor,
            other => {
                return self.s.error_at(start, format_args!("expected a tensor view type, found {other}"));
            }
        };
        let mut dim_map = (0..tile_shape.len()).collect();
        if name == "gather_scatter_view" {
            self.s.expect_all(", sparse_dim =")?;
            tiling = Tiling::GatherScatter { sparse_dim: self.s.integer("a dimension")? };
        } else if self.s.eat(",") {
            dim_map = self.s.expect_all("dim_map =").and_then(|()| self.sizes("a dimension"))?;
        }
        self.s.expect(">").map(|()| TiledView { tile_shape, tensor, dim_map, padding, tiling })
    }
}
