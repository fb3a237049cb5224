<?php
// TROUBLE in the environment says what is wrong with it.

function askWarehouse()
{
    $warehouse = stream_socket_client('tcp://127.0.0.1:5432');
    return fread($warehouse, 1);
}

if (getenv('TROUBLE') === 'network') {
    askWarehouse();
}
echo json_encode(range(1, 1000));
