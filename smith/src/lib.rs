//! Generates random CUDA Tile IR programs that are valid, terminate, and have exactly one right answer.
//!
//! A [`Program`] is a kernel with its grid, arguments and data. It has no undefined behaviour, and wherever the
//! format leaves the order of a sum open, its terms are small integers. So any two correct executors give the same
//! bits, NaNs aside, and [`Program::difference`] needs no tolerance. A [`Config`] limits the ops, types and sizes.
//!
//! ```
//! use tegula_smith::Program;
//!
//! let program = Program::from_seed(7);
//! assert!(program.module.entry(Program::ENTRY).is_some());
//! // The recipe is all that it takes to make the program again.
//! assert_eq!(Program::from_recipe(program.recipe()).module.to_string(), program.module.to_string());
//! ```

mod attention;
mod calls;
mod combine;
mod config;
mod content;
mod control;
mod convolution;
mod dice;
mod echo;
mod elementwise;
mod general;
mod grid;
mod idioms;
mod matmul;
mod memory;
mod narrow;
mod operand;
mod program;
mod rows;
mod shapes;
mod smith;
mod tensor;
mod turns;
mod wide;

pub use config::Config;
pub use program::{Argument, Buffer, Family, Program};
