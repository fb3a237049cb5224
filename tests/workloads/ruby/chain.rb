# Spends all its time in one chain of calls, through each kind of method and block.

module Pricing
  def self.descend(levels)
    return work if levels.zero?

    descend(levels - 1) # LINE descend
  end

  def self.work
    total = number = 0
    total += number % 7 while (number += 1) < $turns
    total
  end
end

module Auditing
  def audited
    "order 7" =~ /\d/ # so its frame has special variables in place of its method
    catch(:done) { yield } # LINE audited
  end
end

class Café
  include Auditing

  define_method(:fetch) { Pricing.descend(19) }

  def orders
    { 1 => 2 }.each_value do # LINE orders
      audited { fetch }
    end
  end
end

def main
  $turns = 10
  100.times { Café.new.orders } # a JIT waits for 30 calls
  $turns = 5_000_000
  puts "ready"
  $stdout.flush
  Café.new.orders while true # LINE main
end

main
