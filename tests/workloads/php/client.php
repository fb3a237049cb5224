<?php
// client.php SOCKET SECONDS SCRIPT QUERY...: asks php-fpm for each query in turn, for that long.
// It prints a line for each answer, and fails at one that is no success.

function record(int $type, string $body = ''): string
{
    return pack('CCnnxx', 1, $type, 1, strlen($body)) . $body;
}

function ask(string $socket, string $script, string $query): string
{
    $variables = ['SCRIPT_FILENAME' => $script, 'SCRIPT_NAME' => '/index.php',
        'REQUEST_URI' => "/index.php?$query", 'QUERY_STRING' => $query, 'REQUEST_METHOD' => 'GET',
        'SERVER_PROTOCOL' => 'HTTP/1.1', 'HTTP_HOST' => 'localhost', 'REMOTE_ADDR' => '127.0.0.1'];
    $pairs = '';
    foreach ($variables as $name => $value) {
        $pairs .= chr(strlen($name)) . pack('N', strlen($value) | 1 << 31) . $name . $value;
    }
    $connection = stream_socket_client("unix://$socket");
    fwrite($connection, record(1, pack('nx6', 1)) . record(4, $pairs) . record(4) . record(5));
    return stream_get_contents($connection);
}

[, $socket, $seconds, $script] = $argv;
for ($wait = 0; !file_exists($socket) && $wait < 600; $wait++) usleep(100000);
for ($end = time() + $seconds; time() < $end;) {
    foreach (array_slice($argv, 4) as $query) {
        $answer = ask($socket, $script, $query);
        if ($answer === '' || preg_match('/Status: [45]|Fatal error/', $answer)) {
            fwrite(STDERR, "$query: " . substr($answer, 0, 2000));
            exit(1);
        }
        echo strlen($answer), "\n";
    }
}
