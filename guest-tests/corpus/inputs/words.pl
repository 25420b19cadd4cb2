use strict;
use File::Temp 'tempfile';
$| = 1;
open my $text, '<', 'text.txt' or die $!;
my %count;
while (<$text>) { $count{lc $_}++ for /\w+/g }
print "$_ $count{$_}\n" for (sort { $count{$b} <=> $count{$a} or $a cmp $b } keys %count)[0 .. 4];
my ($file, $name) = tempfile(DIR => '.', UNLINK => 1);
print -f $name ? "made\n" : "missing\n", `"$^X" -e "print 6 * 7"`, "\n";
my $child = fork // die $!;
exit 3 unless $child;
waitpid $child, 0;
print "child ", $? >> 8, "\n";
