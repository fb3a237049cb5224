import java.util.LinkedList;
import java.util.concurrent.locks.LockSupport;

/** As leak.c. */
public class Leak {
  static final LinkedList<long[]> sessions = new LinkedList<>();
  static volatile Object sink;

  static void scratch() {
    for (int i = 0; i < 30; i++) sink = new byte[8000];
  }

  static void remember(boolean keep) {
    sessions.add(new long[1000]);
    if (!keep) sessions.clear();
  }

  public static void main(String[] words) {
    long bytes = 0, longest = 0, next = 0;
    for (long end = System.nanoTime() + 120_000_000_000L; next < end; ) {
      long start = System.nanoTime();
      scratch();
      remember(words[0].equals("1"));
      bytes += 8016 + 24;
      long done = System.nanoTime();
      longest = Math.max(longest, done - start);
      if (done > next) {
        System.out.println(done / 1e9 + " " + bytes + " " + longest / 1e9);
        next = done + 100_000_000;
        longest = 0;
      }
      LockSupport.parkNanos(1000 * Long.parseLong(words[1]));
    }
  }
}
