import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongUnaryOperator;

/** Computes, allocates, and contends for two kinds of lock, for so many milliseconds. */
public class Recorded {
  static final Object monitor = new Object();
  static final ReentrantLock lock = new ReentrantLock();
  static volatile Object kept;
  static volatile long sum;

  static long compute(int depth, LongUnaryOperator step) {
    if (depth > 0) return compute(depth - 1, step) + 1;
    long x = sum;
    for (int i = 0; i < 200_000; i++) x = step.applyAsLong(x);
    return x;
  }

  static void allocate() {
    for (int i = 0; i < 200; i++) kept = new long[1000];
  }

  static void pause() {
    try {
      Thread.sleep(30);
    } catch (InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }

  static void holdMonitor() {
    synchronized (monitor) {
      pause();
    }
  }

  static void holdLock() {
    lock.lock();
    pause();
    lock.unlock();
  }

  static void repeat(String name, Runnable work) {
    Thread thread = new Thread(() -> { while (true) work.run(); }, name);
    thread.setDaemon(true);
    thread.start();
  }

  public static void main(String[] words) {
    for (int i = 0; i < 2; i++) {
      repeat("monitor-" + i, () -> { holdMonitor(); pause(); holdMonitor(); });
      repeat("k\u00f6-" + i, () -> { holdLock(); pause(); holdLock(); });
    }
    long end = System.currentTimeMillis() + Long.parseLong(words[0]);
    for (int round = 0; System.currentTimeMillis() < end; round++) {
      sum = compute(round % 4 == 0 ? 100 : 2, x -> x * x % 1_000_003 + 7);
      allocate();
    }
  }
}
