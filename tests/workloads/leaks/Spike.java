import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;

/** As spike.c. */
public class Spike {
  static final List<byte[]> held = new ArrayList<>();
  static volatile Object sink;

  static void keep() {
    for (int i = 0; i < 16; i++) held.add(new byte[1 << 20]);
  }

  static void unmap() {
    for (int i = 0; i < 1000; i++) sink = new byte[1000];
  }

  static void export_all() throws InterruptedException {
    for (int i = 0; i < 1024; i++) {
      for (int row = 0; row < 256; row++) held.add(new byte[4000]);
      Thread.sleep(1);
    }
  }

  public static void main(String[] words) throws Exception {
    for (Scanner lines = new Scanner(System.in); lines.hasNext(); System.out.println("done")) {
      Spike.class.getDeclaredMethod(lines.next()).invoke(null);
    }
  }
}
