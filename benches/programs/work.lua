-- Tables, strings, closures and sorting.
local rounds, total = 12 * tonumber(arg[1]), 0
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
for round = 1, rounds do
  local numbers, words, seed = {}, {}, round
  for i = 1, 60000 do
    seed = (seed * 1103515245 + 12345) % 2147483648
    numbers[i] = seed
    local key = "k" .. seed % 5000
    words[key] = (words[key] or 0) + 1
  end
  table.sort(numbers, function(a, b) return a > b end)
  local text = table.concat(numbers, " ", 1, 20000):gsub("%d%d7", string.reverse)
  total = total + numbers[100] + #text + (words.k8 or 0) + fib(29)
end
print(total)
