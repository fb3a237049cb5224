package com.example.shop;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** A server on the port that its argument gives. With AUDIT set, it has a regression. */
public class Shop extends HttpServlet {
  static int auditCart(List<String> items) {
    int size = 0;
    for (String item : items) size += String.format("%20s", item).length();
    return size;
  }

  static void showCart(HttpServletResponse answer) throws IOException {
    List<String> items = new ArrayList<>();
    for (int n = 0; n < 5000; n++) items.add("item " + n);
    if (System.getenv("AUDIT") != null) answer.setIntHeader("Audit", auditCart(items));
    for (String item : items) answer.getWriter().println(item); // LINE showCart
  }

  @Override
  protected void doGet(HttpServletRequest request, HttpServletResponse answer) throws IOException {
    showCart(answer);
  }

  public static void main(String[] arguments) throws Exception {
    Tomcat tomcat = new Tomcat();
    tomcat.setPort(Integer.parseInt(arguments[0]));
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    Context context = tomcat.addContext("", null);
    Tomcat.addServlet(context, "shop", new Shop());
    context.addServletMappingDecoded("/cart", "shop");
    tomcat.start();
    tomcat.getServer().await();
  }
}
