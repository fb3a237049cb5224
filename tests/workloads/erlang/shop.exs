# Spends all its time at the end of one chain of calls.
defmodule Shop.Cart do
  def total(items), do: 1 + Enum.reduce(items, 0, fn n, sum -> sum + Shop.Prices.work(n, sum) end)
end

defmodule Shop.Prices do
  def work(0, sum), do: sum
  def work(n, sum), do: work(n - 1, rem(sum * 31 + n, 65_521)) # LINE work
end

defmodule Shop do
  def serve(items) do
    Shop.Cart.total(items) # LINE serve
    serve(items)
  end
end

spawn(Shop, :serve, [[5_000_000, 5_000_000]])
IO.puts("ready")
Process.sleep(:infinity)
