-- Hot loops with side exits, so that LuaJIT keeps writing and patching machine code.
local total = 0
for round = 1, 4 do
  for n = 1, 1000000 do
    if n % (round + 2) == 0 then total = total + n % 7 elseif n % 1000 == 1 then total = total - #tostring(n) end
  end
  if round == 2 then jit.flush() end
end
print(total, (jit.status()), require("jit.util").traceinfo(1) ~= nil)
