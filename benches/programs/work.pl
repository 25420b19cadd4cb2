# Hashes, regular expressions and sorting.
my $total = 0;
for my $round (1 .. 25 * $ARGV[0]) {
    my (%counts, $text);
    for my $index (1 .. 100000) {
        my $word = "w" . ($index * $round * 7919) % 20011;
        $counts{$word}++;
        $text .= "$word ";
    }
    $total += () = $text =~ /w\d*7\d\b/g;
    $total += length((sort { $counts{$a} <=> $counts{$b} or $a cmp $b } keys %counts)[0]);
}
print "$total\n";
