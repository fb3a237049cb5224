import io.pyroscope.javaagent.ProfilerSdk;
import io.pyroscope.labels.v2.LabelsSet;
import io.pyroscope.labels.v2.Pyroscope;

/** Recorded's work, some of it under the SDK's labels and in a span, until it is killed. */
public class Labelled {
  static void tagged() {
    Recorded.sum = Recorded.compute(2, x -> x * x % 1_000_003 + 7);
    Recorded.allocate();
  }

  static void traced() {
    Recorded.sum = Recorded.compute(2, x -> x * x % 1_000_003 + 7);
  }

  public static void main(String[] words) {
    ProfilerSdk sdk = new ProfilerSdk();
    long route = sdk.registerConstant("GET /pay");
    for (int i = 0; i < 2; i++) Recorded.repeat("monitor-" + i, Recorded::holdMonitor);
    Recorded.repeat("rival", () -> { Recorded.holdMonitor(); Recorded.pause(); });
    while (true) {
      Pyroscope.LabelsWrapper.run(new LabelsSet("http-route", "/cart"), Labelled::tagged);
      sdk.setTracingContext(0xf067aa0ba902b7L, route);
      sdk.setTraceId("4bf92f3577b34da6a3ce929d0e0e4736");
      traced();
      sdk.clearTraceId();
      sdk.setTracingContext(0, 0);
    }
  }
}
