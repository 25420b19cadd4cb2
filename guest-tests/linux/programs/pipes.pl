# A forked pipe, a shell command, a timeout and a loadable module.
use strict;
use POSIX qw(floor);
open(my $child, '-|') or do { print "$_ squared is ", $_ * $_, "\n" for 1 .. 3; exit 2 };
print map { uc } <$child>;
close $child;
print $? >> 8, ' ', floor(2.5), ' ', `echo from a shell | rev`;
eval { local $SIG{ALRM} = sub { die "timed out\n" }; alarm 1; sleep 30 };
print $@;
