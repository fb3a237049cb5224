# Makes classes, methods and blocks and frees them, so that each is where another was. All with the
# number N are in file N, and only lane N % 3 calls them. With an argument, it compacts the heap too.

def lane0 = yield
def lane1 = yield
def lane2 = yield

def source(number)
  <<~RUBY
    class Churn#{number}
      def f#{number} = 1.then { turn = 0; turn += 1 while turn < 150_000 }
      new.f#{number}
      4.times { GC.start(full_mark: false) } and new.f#{number} if #{number % 4} == 0 # now old
    end
    1.then { turn = 0; turn += 1 while turn < 50_000 }
  RUBY
end

puts "ready"
$stdout.flush
10_000.step do |number|
  send("lane#{number % 3}") { eval(source(number), nil, "g#{number}.rb") }
  Object.send(:remove_const, "Churn#{number}")
  ARGV.empty? ? GC.start : GC.compact if number % 4 == 0
end
