//! The simulator as a shared library, for the tests of the program.

use nvkit_sim as _;
