package manual;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.annotation.TableName;
import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.MybatisSqlSessionFactoryBuilder;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.Id;
import jakarta.persistence.PostPersist;
import jakarta.persistence.Table;
import jakarta.persistence.Transient;
import javax.sql.DataSource;
import org.apache.ibatis.mapping.Environment;
import org.mybatis.spring.SqlSessionTemplate;
import org.mybatis.spring.transaction.SpringManagedTransactionFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.orm.jpa.JpaTransactionManager;
import org.springframework.orm.jpa.LocalContainerEntityManagerFactoryBean;
import org.springframework.orm.jpa.SharedEntityManagerCreator;
import org.springframework.orm.jpa.persistenceunit.PersistenceManagedTypes;
import org.springframework.orm.jpa.vendor.HibernateJpaVendorAdapter;
import org.springframework.transaction.PlatformTransactionManager;

/** The ways in which an application writes its own rows. */
enum Persistence {
  JDBC {
    @Override
    void insert(ApplicationContext context, String id) {
      JdbcClient.create(context.getBean(DataSource.class))
          .sql("insert into tickets (id) values (?)")
          .param(id)
          .update();
    }
  },

  MYBATIS_PLUS {
    @Override
    void register(GenericApplicationContext context, DataSource database) {
      MybatisConfiguration mybatis =
          new MybatisConfiguration(
              new Environment("test", new SpringManagedTransactionFactory(), database));
      mybatis.addMapper(Tickets.class);
      SqlSessionTemplate session =
          new SqlSessionTemplate(new MybatisSqlSessionFactoryBuilder().build(mybatis));
      context.getBeanFactory().registerSingleton("tickets", session.getMapper(Tickets.class));
    }

    @Override
    void insert(ApplicationContext context, String id) {
      context.getBean(Tickets.class).insert(Ticket.of(id));
    }
  },

  JPA {
    @Override
    void register(GenericApplicationContext context, DataSource database) {
      LocalContainerEntityManagerFactoryBean factory = new LocalContainerEntityManagerFactoryBean();
      factory.setDataSource(database);
      factory.setJpaVendorAdapter(new HibernateJpaVendorAdapter());
      factory.setManagedTypes(PersistenceManagedTypes.of(Ticket.class.getName()));
      context.registerBean(LocalContainerEntityManagerFactoryBean.class, () -> factory);
      context.registerBean(
          "transactions",
          PlatformTransactionManager.class,
          () -> new JpaTransactionManager(context.getBean(EntityManagerFactory.class)));
    }

    @Override
    void insert(ApplicationContext context, String id) {
      persist(context, Ticket.of(id));
    }
  };

  /** A row of the application. */
  @Entity
  @Table(name = "tickets")
  @TableName("tickets")
  public static class Ticket {
    @Id
    @TableId(type = IdType.INPUT)
    String id;

    @Transient transient Runnable whenInserted = () -> {};

    static Ticket of(String id) {
      Ticket ticket = new Ticket();
      ticket.id = id;
      return ticket;
    }

    @PostPersist
    void inserted() {
      whenInserted.run();
    }
  }

  interface Tickets extends BaseMapper<Ticket> {}

  static void persist(ApplicationContext context, Ticket ticket) {
    SharedEntityManagerCreator.createSharedEntityManager(
            context.getBean(EntityManagerFactory.class))
        .persist(ticket);
  }

  void register(GenericApplicationContext context, DataSource database) {}

  abstract void insert(ApplicationContext context, String id);
}
