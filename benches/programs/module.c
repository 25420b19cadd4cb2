// The library of which the `modules` kernel loads many copies.
int answer(void) { return 42; }
