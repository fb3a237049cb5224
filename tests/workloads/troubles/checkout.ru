# A Rack program. TROUBLE in the environment says what is wrong with it.
require "json"
require "socket"

class Checkout
  TROUBLE = ENV["TROUBLE"]
  STREET = /^(\w+\s?)*$/

  def initialize
    @guard = Mutex.new
    @rates = { "EUR" => 1.0 }
    @pages = []
    Thread.new { loop { refresh_rates && sleep(0.01) } } if TROUBLE == "lock"
  end

  def refresh_rates
    @guard.synchronize do
      TCPSocket.open("127.0.0.1", 5432) { |bank| @rates["USD"] = bank.read(1).ord }
    end
  end

  def rate(currency)
    @guard.synchronize { @rates[currency] }
  end

  def valid_address?(street)
    STREET.match?(street)
  end

  def cache_page(page)
    @pages << (page * 100)
  end

  def call(_env)
    valid = valid_address?(TROUBLE == "cpu" ? "Rue de la Republique 12 Lyon Cedex!" : "Rue Haute 12")
    page = JSON.generate(Array.new(100) { |n| { price: n * rate("EUR"), valid: valid } })
    cache_page(page) if TROUBLE == "oom-kill"
    [200, { "content-type" => "application/json" }, [page]]
  end
end

run Checkout.new
