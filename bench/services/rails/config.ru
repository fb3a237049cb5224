# A shop's page of orders: Rails with its default middleware, Active Record and templates.
require "logger"
require "rails"
require "active_record/railtie"
require "action_controller/railtie"
require "action_view/railtie"

ENV["DATABASE_URL"] = "sqlite3:#{Dir.pwd}/shop.db"

class Shop < Rails::Application
  config.root = Dir.pwd
  config.paths["app/views"] = "#{__dir__}/views"
  config.load_defaults Rails::VERSION::STRING.to_f
  config.eager_load = config.cache_classes = true
  config.logger = Logger.new(nil)
  config.secret_key_base = "none" * 16
  config.hosts.clear
end
Shop.initialize!
Shop.routes.draw { resources :orders }

ActiveRecord::Migration.verbose = false
ActiveRecord::Schema.define do
  create_table(:orders, force: true) { |table| table.string :customer and table.timestamps }
  create_table :items, force: true do |table|
    table.references :order
    table.string :name
    table.decimal :price
  end
end

class Order < ActiveRecord::Base
  has_many :items

  def total = items.sum(&:price)
end

class Item < ActiveRecord::Base
  belongs_to :order
end

Order.transaction do
  20.times do |number|
    order = Order.create!(customer: "Customer #{number}")
    3.times { order.items.create!(name: "item_#{number}_#{_1}", price: 1.25 * number) }
  end
end

class OrdersController < ActionController::Base
  def index
    @orders = Order.includes(:items).order(:customer)
  end
end

run Shop
