//! `<math.h>`, `<float.h>` and `<fenv.h>`. `long double` is `double` in Microsoft's ABI.

pub mod complex;
pub mod environment;
pub mod functions;
pub mod handler;
pub mod parts;
