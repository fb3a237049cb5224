# Runs each method that is named in a thread of its own, or after `fork`, in a child.
require "zlib"

def spin
  turn = 0
  turn += 1 while turn < 100_000
end

def holding
  spin while true
end

# The interpreter takes the lock away in a method that is written in C.
def calling
  100_000.times { Math.sqrt(2) } while true
end

def sharing
  (spin; Thread.pass) while true
end

def long
  padding = "text = inspect\n" * 700
  eval("def padded\n#{padding}holding\n#{padding}end", nil, "long.rb")
  padded
end

def released
  text = Random.new(1).bytes(1 << 20) * 4
  Zlib.deflate(text) while true # LINE released
end

def waiting
  sleep 0.01 while true
end

def first_fiber
  loop { Fiber.yield(spin) }
end

def second_fiber
  loop { Fiber.yield(spin) }
end

def fibers
  both = [Fiber.new { first_fiber }, Fiber.new { second_fiber }]
  both.each(&:resume) while true
end

def isolated
  Ractor.new { holding }
  sleep
end

# Each level is three frames and a call of the interpreter.
def nest(levels, bottom)
  levels.zero? ? send(bottom) : catch { nest(levels - 1, bottom) }
end

def nested
  nest(90, :itself) # for a JIT to compile it
  nest(90, :holding)
end

def tiny_blocks
  pairs = (1..1000).to_h { [_1, _1] }
  pairs.each_value { _1 + 1 } while true
end

def allocate = Array.new(1000) { "text #{_1}" }

def garbage
  kept = Array.new(200) { allocate }
  loop { kept[rand(200)] = allocate }
end

def compacting
  kept = Array.new(50) { allocate }
  loop { 1.then { kept[rand(50)] = allocate and GC.compact } }
end

ACCOUNTS = [Mutex.new, Mutex.new].freeze

def transfer(source, target)
  source.synchronize do
    sleep 0.01 until target.locked?
    target.lock
  end
end

def pay = transfer(*ACCOUNTS)
def refund = transfer(*ACCOUNTS.reverse)
def nap = sleep(1000)

def scribble
  require "/opt/scribble.so"
rescue LoadError
  sleep
end

def main(names)
  if names.first == "fork"
    holding if fork
    names = names.drop(1)
  end
  names.drop(1).each { |name| Thread.new { send(name) }.name = name }
  puts "ready"
  $stdout.flush
  send(names.first)
end

main(ARGV)
