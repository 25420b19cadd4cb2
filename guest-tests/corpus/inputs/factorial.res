let rec f = x => x<2 ? 1 : x*f(x-1)
