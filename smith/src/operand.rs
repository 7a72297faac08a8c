//! Matrices that are read and written a tile at a time, in each of the ways that real kernels use.

use tegula_ir::OpKind::MulI;
use tegula_ir::ScalarType::{self, F4E2M1FN, F32, I32, TF32};
use tegula_ir::{AtomicMode, Builder, Number, Padding, Tiling, Value};

use crate::Program;
use crate::content::Content;
use crate::smith::{Made, Smith};
use crate::tensor::{Oddity, Tensor};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Plain,
    /// Stored transposed, which the view undoes.
    DimMap,
    /// Stored and loaded transposed, and then permuted.
    Permute,
    /// One of a batch, loaded at rank 3 and reshaped.
    Batched,
    /// Through a view that starts at the row of the tile, as one of a sequence in a packed batch does.
    Sliced,
    /// Through a tile of pointers.
    Pointers,
    /// Through pointers, with rows that a table picks.
    Gathered,
    /// Through pointers with no mask, from pages of rows that a table picks and an assert checks.
    Paged,
}

pub(crate) struct Matrix {
    tensor: Tensor,
    tile: [usize; 2],
    ty: ScalarType,
    route: Route,
    padding: Option<Padding>,
    /// The view, if it is made once and not at each access.
    view: Option<Value>,
    /// For each row or page, the one to read.
    table: Option<Value>,
    /// A dimension of the tensor, and what to add to each index along it.
    far: Option<(usize, Value)>,
}

impl Matrix {
    pub(crate) fn is_through_pointers(&self) -> bool {
        matches!(self.route, Route::Pointers | Route::Gathered | Route::Paged)
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.table.is_none()
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.route == Route::Plain && self.far.is_none()
    }

    /// The elements from one tile to the next in its row.
    pub(crate) fn column_step(&self) -> usize {
        self.tile[1] * self.tensor.strides[1]
    }
}

impl Smith<'_> {
    /// A matrix to read, of whole numbers up to `bound`. Tiles past its edges are padded with zeros.
    pub(crate) fn input(
        &mut self,
        ty: ScalarType,
        extents: [usize; 2],
        tile: [usize; 2],
        bound: u64,
    ) -> Made<Matrix> {
        use Route::*;
        let routes = [
            Plain, DimMap, Permute, Plain, DimMap, Permute, Plain, Batched, Sliced, Sliced, Pointers,
            Gathered, Paged,
        ];
        let route = self.dice.pick(&routes[..routes.len() - if self.tidy { 3 } else { 0 }]);
        let content = if ty == TF32 { Content::AlmostSmall(bound) } else { Content::Small(bound) };
        self.matrix(ty, extents, tile, route, content)
    }

    /// A matrix to write.
    pub(crate) fn output(&mut self, ty: ScalarType, extents: [usize; 2], tile: [usize; 2]) -> Made<Matrix> {
        use Route::*;
        // Four-bit elements have no pointers, and only the rows of their matrices are sure not to share bytes.
        let routes = [Plain, Plain, Plain, Plain, DimMap, Permute, Batched, Pointers];
        let route = self.dice.pick(&routes[..if ty == F4E2M1FN { 6 } else { 8 }]);
        self.matrix(ty, extents, tile, route, Content::Small(3))
    }

    fn matrix(
        &mut self,
        ty: ScalarType,
        extents: [usize; 2],
        tile: [usize; 2],
        route: Route,
        content: Content,
    ) -> Made<Matrix> {
        let has_view = !matches!(route, Route::Pointers | Route::Gathered | Route::Paged);
        let oddity = Oddity::pick(&mut self.dice).filter(|_| has_view && route != Route::Sliced);
        let whole_tiles = [0, 1].map(|dim| extents[dim].max(1).next_multiple_of(tile[dim]));
        let [rows, columns] =
            if route == Route::Paged || oddity == Some(Oddity::Huge) { whole_tiles } else { extents };
        let stored: &[usize] = match route {
            Route::DimMap | Route::Permute => &[columns, rows],
            Route::Batched => &[2, rows, columns],
            _ => &[rows, columns],
        };
        let aligned = self.tidy || !self.dice.one_in(8);
        let mut tensor = self.tensor(if ty == TF32 { F32 } else { ty }, stored, content, aligned)?;
        let dim = self.dice.below(stored.len());
        let tile_extent = match route {
            Route::Permute | Route::DimMap => tile[1 - dim],
            Route::Batched => [1, tile[0], tile[1]][dim],
            _ => tile[dim],
        };
        let far = self.make_odd(oddity, &mut tensor, dim, tile_extent)?.map(|far| (dim, far));
        let ragged = rows % tile[0] != 0 || columns % tile[1] != 0 || oddity.is_some();
        let padding = (ragged || self.dice.one_in(2)).then_some(Padding::Zero);
        let mut matrix = Matrix { tensor, tile, ty, route, padding, view: None, table: None, far };
        if route == Route::Gathered {
            matrix.table = Some(self.buffer(I32, whole_tiles[0], Content::Below(rows + 1), true)?);
        } else if route == Route::Paged {
            matrix.table = Some(self.page_table(rows / tile[0])?);
        } else if has_view && route != Route::Sliced && self.dice.one_in(2) {
            matrix.view = Some(self.matrix_view(&matrix)?);
        }
        Ok(matrix)
    }

    /// A page number for each of `pages`. If asserts may fail, the last is sometimes far out of range.
    fn page_table(&mut self, pages: usize) -> Made {
        let table = self.buffer(I32, pages, Content::Below(pages), true)?;
        if self.dice.one_in(3)
            && self.config.failing_asserts
            && let Some(last) = self.buffers.last_mut().and_then(|buffer| buffer.bytes.last_chunk_mut())
        {
            *last = 30_000i32.to_le_bytes();
        }
        Ok(table)
    }

    /// The page that `table` gives for `index`, after an assert that it is below `pages`.
    fn checked_page(&mut self, table: Value, index: Value, pages: usize) -> Made {
        let page = self.b.offset(table, index).and_then(|entry| self.b.load_ptr(entry))?;
        let exists = self.is_below(page, pages)?;
        self.b.assert(exists, Program::GUARD).map(|()| page)
    }

    fn matrix_view(&mut self, matrix: &Matrix) -> Made {
        if let Some(view) = matrix.view {
            return Ok(view);
        }
        let [rows, columns] = matrix.tile;
        let (tile, dim_map): (&[usize], Option<&[usize]>) = match matrix.route {
            Route::DimMap => (&matrix.tile, Some(&[1, 0])),
            Route::Permute => (&[columns, rows], None),
            Route::Batched => (&[1, rows, columns], None),
            _ => (&matrix.tile, None),
        };
        let tensor = self.tensor_view(&matrix.tensor)?;
        self.b.make_tiled_view(tensor, tile, Tiling::Partition, matrix.padding, dim_map)
    }

    /// A view, and the indices in it of the tile at `row` and `column`.
    fn view_of_tile(&mut self, matrix: &Matrix, [row, column]: [Value; 2]) -> Made<(Value, Vec<Value>)> {
        if matrix.route == Route::Sliced {
            let first = self.by(MulI, row, matrix.tile[0])?;
            let rest = self.rows_from(&matrix.tensor, first)?;
            let view = self.b.make_tiled_view(rest, &matrix.tile, Tiling::Partition, matrix.padding, None)?;
            return Ok((view, vec![self.index(0)?, column]));
        }
        let mut indices = match matrix.route {
            Route::Permute => vec![column, row],
            Route::Batched => vec![self.index(1)?, row, column],
            _ => vec![row, column],
        };
        if let Some((dim, far)) = matrix.far {
            let dim = if matrix.route == Route::DimMap { 1 - dim } else { dim };
            indices[dim] = self.b.addi(indices[dim], far)?;
        }
        Ok((self.matrix_view(matrix)?, indices))
    }

    /// The pointers to one tile, and which of them are inside the matrix.
    pub(crate) fn tile_pointers(&mut self, matrix: &Matrix, at: [Value; 2]) -> Made<[Value; 2]> {
        let mut parts = Vec::new();
        for (dim, mut index) in at.into_iter().enumerate() {
            if let (0, Route::Paged, Some(table)) = (dim, matrix.route, matrix.table) {
                index = self.checked_page(table, index, matrix.tensor.extents[0] / matrix.tile[0])?;
            }
            let lanes = self.b.iota(matrix.tile[dim], I32)?;
            let mut line = self.shifted(lanes, index, matrix.tile[dim])?;
            if let (0, Route::Gathered, Some(table)) = (dim, matrix.route, matrix.table) {
                let entries = self.pointers(table, line)?;
                line = self.b.load_ptr(entries)?;
            }
            let (offsets, inside) = (
                self.by(MulI, line, matrix.tensor.strides[dim])?,
                self.is_below(line, matrix.tensor.extents[dim])?,
            );
            parts.push([self.along(offsets, &matrix.tile, dim)?, self.along(inside, &matrix.tile, dim)?]);
        }
        let offsets = self.b.addi(parts[0][0], parts[1][0])?;
        Ok([self.pointers(matrix.tensor.base, offsets)?, self.b.andi(parts[0][1], parts[1][1])?])
    }

    /// Loads the tile at `at`, after `token` if there is one. Gives the load's own token too.
    pub(crate) fn read_after(
        &mut self,
        matrix: &Matrix,
        at: [Value; 2],
        token: Option<Value>,
    ) -> Made<[Value; 2]> {
        let loaded = if matrix.is_through_pointers() {
            let [pointers, inside] = self.tile_pointers(matrix, at)?;
            self.load_inside(matrix, pointers, inside, token)?
        } else {
            let (view, indices) = self.view_of_tile(matrix, at)?;
            self.access_hints();
            self.after(token).load_view(view, &indices)?
        };
        let tile = match matrix.route {
            Route::Permute => self.b.permute(loaded, &[1, 0])?,
            Route::Batched => self.b.reshape(loaded, &matrix.tile)?,
            _ => loaded,
        };
        Ok([if matrix.ty == TF32 { self.b.ftof(tile, TF32)? } else { tile }, self.b.token_of(loaded)?])
    }

    fn load_inside(&mut self, matrix: &Matrix, pointers: Value, inside: Value, token: Option<Value>) -> Made {
        if matrix.route == Route::Paged {
            return self.after(token).load_ptr(pointers);
        }
        let zeros = self
            .b
            .splat(&matrix.tile, Number::from_f64(if matrix.ty == TF32 { F32 } else { matrix.ty }, 0.0))?;
        self.after(token).masked(inside).padded(zeros).load_ptr(pointers)
    }

    /// Loads the tile at `at` through pointers that the caller keeps.
    pub(crate) fn read_through(&mut self, matrix: &Matrix, at: [Value; 2], pointers: Value) -> Made {
        let inside = self.tile_pointers(matrix, at)?[1];
        let tile = self.load_inside(matrix, pointers, inside, None)?;
        if matrix.ty == TF32 { self.b.ftof(tile, TF32) } else { Ok(tile) }
    }

    /// Combines a tile atomically with the one at `at`, after `token` if there is one, and gives the atomic's token.
    pub(crate) fn reduce_into(
        &mut self,
        matrix: &Matrix,
        at: [Value; 2],
        mode: AtomicMode,
        tile: Value,
        token: Option<Value>,
    ) -> Made {
        let tensor = self.tensor_view(&matrix.tensor)?;
        let view = self.b.make_partition_view(tensor, &matrix.tile)?;
        self.after(token).atomic_red_view(view, &at, mode, tile)
    }

    pub(crate) fn read(&mut self, matrix: &Matrix, at: [Value; 2]) -> Made {
        self.read_after(matrix, at, None).map(|[tile, _]| tile)
    }

    /// Stores the tile at `at`, after `token` if there is one, and gives the store's token.
    pub(crate) fn write(
        &mut self,
        matrix: &Matrix,
        at: [Value; 2],
        tile: Value,
        token: Option<Value>,
    ) -> Made {
        let tile = match matrix.route {
            Route::Pointers | Route::Gathered | Route::Paged => {
                let [pointers, inside] = self.tile_pointers(matrix, at)?;
                return self.after(token).masked(inside).store_ptr(pointers, tile);
            }
            Route::Permute => self.b.permute(tile, &[1, 0])?,
            Route::Batched => self.b.reshape(tile, &[1, matrix.tile[0], matrix.tile[1]])?,
            Route::Plain | Route::DimMap | Route::Sliced => tile,
        };
        let (view, indices) = self.view_of_tile(matrix, at)?;
        self.access_hints();
        self.after(token).store_view(tile, view, &indices)
    }

    fn after(&mut self, token: Option<Value>) -> &mut Builder {
        match token.or(self.ticket) {
            Some(token) => self.b.after(token),
            None => &mut self.b,
        }
    }
}
