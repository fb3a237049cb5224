import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** TROUBLE in the environment says what is wrong with it. */
public class Orders extends HttpServlet {
  static final boolean CROSSED = "deadlock".equals(System.getenv("TROUBLE"));
  final Object[] accounts = {new Object(), new Object()};
  final AtomicInteger orders = new AtomicInteger();

  void transfer(Object from, Object to) {
    synchronized (from) {
      if (CROSSED) LockSupport.parkNanos(20_000_000);
      synchronized (to) {
        orders.get();
      }
    }
  }

  @Override
  protected void doGet(HttpServletRequest request, HttpServletResponse response)
      throws IOException {
    int order = orders.incrementAndGet();
    int first = CROSSED && order > 20 ? order % 2 : 0;
    transfer(accounts[first], accounts[1 - first]);
    response.getWriter().print("done");
  }

  public static void main(String[] arguments) throws Exception {
    Tomcat tomcat = new Tomcat();
    tomcat.setBaseDir("/data");
    tomcat.setPort(8080);
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    Context context = tomcat.addContext("", null);
    Tomcat.addServlet(context, "orders", new Orders());
    context.addServletMappingDecoded("/*", "orders");
    tomcat.start();
    tomcat.getServer().await();
  }
}
