// Publishes OpenTelemetry's process and thread contexts, from their specifications. Link it with
// -rdynamic. It prints each request's trace, span and endpoint.
//
//   publisher cpu|sleep|allocate   two endpoints that share all their code, three to one
//   publisher plain                as cpu, with no thread's context
//   publisher flood                a new endpoint, as long as can be, every few microseconds
//   publisher garbage              as cpu, beside a thread whose records are torn, huge or wild
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))

enum { ROUTE, TENANT, USER };

struct record {
  uint64_t ids[3];
  volatile uint8_t valid;
  uint8_t flags;
  uint16_t size;
  uint8_t attributes[65536];
};

__thread struct record* volatile otel_thread_ctx_v1;
static const char* mode;

struct message {
  uint8_t size;
  char bytes[255];
};

static void add(struct message* to, int field, const void* bytes, uint8_t size) {
  if (size > 127) abort();
  to->bytes[to->size++] = (char)(field << 3 | 2);
  to->bytes[to->size++] = (char)size;
  memcpy(to->bytes + to->size, bytes, size);
  to->size += size;
}

static struct message holding(int field, const void* bytes, size_t size) {
  struct message message = {};
  add(&message, field, bytes, size);
  return message;
}

static struct message text(const char* value) { return holding(1, value, strlen(value)); }

static void add_pair(struct message* to, int field, const char* key, struct message value) {
  struct message pair = text(key);
  add(&pair, 2, value.bytes, value.size);
  add(to, field, pair.bytes, pair.size);
}

static void publish_process(void) {
  static struct message payload, resource, keys;
  add_pair(&resource, 1, "service.name", text("shop"));
  add_pair(&resource, 1, "service.version", text("1.2"));
  add_pair(&resource, 1, "service.instance.id", text("i-7"));
  add(&payload, 1, resource.bytes, resource.size);
  add_pair(&payload, 2, "threadlocal.schema_version", text(getenv("SCHEMA") ?: "tls_v1"));
  const char* names[] = {"http.route", "tenant", "user"};
  for (int i = 0; i < 3; ++i) add(&keys, 1, text(names[i]).bytes, text(names[i]).size);
  add_pair(&payload, 2, "threadlocal.attribute_key_map", holding(5, keys.bytes, keys.size));

  const struct {
    char signature[8];
    uint32_t version, size;
    uint64_t published;
    const char* payload;
  } header = {"OTEL_CTX", 2, payload.size, 1, payload.bytes};
  const int file = memfd_create("OTEL_CTX", 0);
  if (write(file, &header, sizeof header) < 0 ||
      mmap(NULL, sizeof header, PROT_READ, MAP_PRIVATE, file, 0) == MAP_FAILED)
    abort();
}

static void put(struct record* record, uint8_t key, const char* value) {
  uint8_t* at = record->attributes + record->size;
  at[0] = key;
  at[1] = strlen(value);
  memcpy(at + 2, value, at[1]);
  record->size += 2 + at[1];
}

static void fill(struct record* record, uint64_t number, const char* endpoint) {
  for (int i = 0; i < 3; ++i) record->ids[i] = (3 * number + i) * 0x9e3779b97f4a7c15;
  record->size = 0;
  put(record, ROUTE, "/not/routed/yet");
  put(record, TENANT, "acme");
  put(record, USER, "ada");
  put(record, ROUTE, endpoint);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  record->valid = 1;
}

APART static void spin(long rounds) {
  for (volatile long i = 0; i < rounds;) ++i;
}

APART void handle(int parts) {
  if (strcmp(mode, "sleep") == 0) {
    usleep(parts * 10000);
  } else if (strcmp(mode, "allocate") == 0) {
    for (int i = 0; i < 100 * parts; ++i) {
      void* volatile block = malloc(4096);
      if (i % 100 != 0) free(block);
    }
    usleep(5000);
  } else {
    spin(parts * 1000000L);
  }
  __asm__ volatile("");
}

APART void between_requests(void) {
  strcmp(mode, "sleep") == 0 ? usleep(5000) : (spin(200000), 0);
  __asm__ volatile("");
}

APART void* misbehave(void* unused) {
  static struct record record;
  for (uint64_t number = 1;; ++number) {
    fill(&record, number, number % 5 == 0 ? "/torn" : "/garbage");
    if (number % 5 == 0) record.valid = 2;
    if (number % 5 == 1) record.size = 65535;
    if (number % 5 == 2) record.size += 2, record.attributes[record.size - 1] = 255;
    if (number % 5 == 4) put(&record, ROUTE, "\xff\x1b[31m;\n");
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    otel_thread_ctx_v1 = number % 5 == 3 ? (void*)(number * 0x9e3779b97f4a7c15) : &record;
    spin(100000);
    otel_thread_ctx_v1 = NULL;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (number % 5 == 4) usleep(500);
  }
}

int main(int count, char** arguments) {
  static struct record record;
  mode = arguments[1];
  publish_process();
  pthread_t thread;
  if (strcmp(mode, "garbage") == 0) pthread_create(&thread, NULL, misbehave, NULL);
  setlinebuf(stdout);
  puts("ready");
  const int floods = strcmp(mode, "flood") == 0;
  for (uint64_t number = 1;; ++number) {
    char endpoint[256];
    strcpy(endpoint, number % 2 ? "/checkout" : "/cart");
    if (floods) sprintf(endpoint, "/%0250lu", number);
    fill(&record, number, endpoint);
    if (!floods) {
      printf("%016lx%016lx %016lx %s\n", __builtin_bswap64(record.ids[0]),
             __builtin_bswap64(record.ids[1]), __builtin_bswap64(record.ids[2]), endpoint);
    }
    if (strcmp(mode, "plain") != 0) otel_thread_ctx_v1 = &record;
    floods ? spin(3000) : handle(number % 2 ? 3 : 1);
    otel_thread_ctx_v1 = NULL;
    if (!floods) between_requests();
  }
}
