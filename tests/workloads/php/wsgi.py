"""What mod_wsgi runs, beside mod_php."""


def price():
    return sum(number % 7 for number in range(300_000))


def application(environ, start_response):
    start_response("200 OK", [])
    return [str(price()).encode()]
