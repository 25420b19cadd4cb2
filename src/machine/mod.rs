//! What every guest process has, whichever system it runs on.
