// Embeds a thread-safe PHP, as FrankenPHP does. Each of two threads runs a function of mixed.php,
// and a third runs no PHP.
#include <pthread.h>
#include <sapi/embed/php_embed.h>
#include <sys/prctl.h>

static void* run(void* function) {
  prctl(PR_SET_NAME, function);
  ts_resource(0);
  char* arguments[] = {"mixed.php", function};
  SG(request_info).argc = 2;
  SG(request_info).argv = arguments;
  php_request_startup();
  zend_file_handle script;
  zend_stream_init_filename(&script, "/app/mixed.php");
  php_execute_script(&script);
  // Using the variable gives the program its own copy, which the library then uses too.
  return (void*)(long)EG(exit_status);
}

int main(void) {
  php_embed_init(0, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, run, "hosting");
  pthread_create(&thread, NULL, run, "juggling");
  for (volatile long turns = 0;; ++turns) {
  }
}
