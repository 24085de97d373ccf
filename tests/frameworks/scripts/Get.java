import java.net.URI;
import java.net.http.*;

class Get {
    public static void main(String[] urls) throws Exception {
        for (String url : urls) {
            var request = HttpRequest.newBuilder(URI.create(url)).build();
            var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
            var older = (java.net.HttpURLConnection) URI.create(url).toURL().openConnection();
            System.out.println(reply.statusCode() + " " + older.getResponseCode());
        }
    }
}
