package weft.interop;

import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.core.env.Environment;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** Shows over HTTP what Spring's client made of its config. */
@SpringBootApplication
@EnableConfigurationProperties(App.Shop.class)
@RestController
public class App {
    private final Environment environment;
    private final Shop shop;

    App(Environment environment, Shop shop) {
        this.environment = environment;
        this.shop = shop;
    }

    public static void main(String[] arguments) {
        SpringApplication.run(App.class, arguments);
    }

    @GetMapping("/property")
    ResponseEntity<String> property(@RequestParam String key) {
        return ResponseEntity.ofNullable(environment.getProperty(key));
    }

    @GetMapping("/regions")
    List<String> regions() {
        return shop.getRegions();
    }

    /** Not a record, since a refresh binds again through the setter. */
    @ConfigurationProperties("shop")
    public static class Shop {
        private volatile List<String> regions = List.of();

        public List<String> getRegions() {
            return regions;
        }

        public void setRegions(List<String> regions) {
            this.regions = regions;
        }
    }
}
