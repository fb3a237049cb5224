<?php
// For auto_prepend_file: while /tmp/excimer.on exists, adds each request's folded stacks to a file.

if (file_exists('/tmp/excimer.on')) {
    $GLOBALS['excimer'] = new ExcimerProfiler();
    $GLOBALS['excimer']->setEventType(EXCIMER_REAL);
    $GLOBALS['excimer']->setPeriod(0.004);
    $GLOBALS['excimer']->setFlushCallback(function ($log) {
        file_put_contents('/tmp/excimer.folded', $log->formatCollapsed(), FILE_APPEND | LOCK_EX);
    }, 1000000);
    $GLOBALS['excimer']->start();
}
