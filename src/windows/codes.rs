//! Win32 error codes and NT status codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self(status.0)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self(error.0)
    }
}
