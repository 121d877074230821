import { transliterate } from 'transliteration';
import type { Random } from './random.ts';

const words = (text: string) => text.split(' ');
const spelled = (text: string) => words(text).map((word) => ({ word, latin: transliterate(word).toLowerCase() }));

const MEN = spelled('Александр Дмитрий Максим Сергей Андрей Алексей Артём Илья Кирилл Михаил Никита Иван Тимур Руслан');
const WOMEN = spelled('Анна Мария Елена Ольга Наталья Татьяна Ирина Екатерина Светлана Юлия Дарья Алина Полина Алсу');
const SURNAMES = spelled(
  'Иванов Смирнов Кузнецов Попов Васильев Петров Соколов Михайлов Новиков Фёдоров Морозов Волков Алексеев Лебедев ' +
    'Семёнов Егоров Павлов Козлов Степанов Николаев Орлов Макаров Никитин Захаров Зайцев Хабибуллин Галиев Сафин',
);
const PATRONYMIC_STEMS = words('Александров Дмитриев Сергеев Андреев Алексеев Михайлов Иванов Петров Олегов Маратов');
const MAIL_HOSTS = words('example.com example.org example.net mail.example почта.example');

const BRANDS = words(
  'Ромашка Горизонт Меридиан Атлант Квартал Монолит Эталон Сфера Вектор Гранит Зенит Каскад Лидер Маяк Олимп ' +
    'Парус Рассвет Север Терем Уют Фаворит Центр Янтарь Берег Высота',
);
const TRADES = words('Строй Девелопмент Инвест Групп Дом Проект Недвижимость Холдинг');
const LEGAL_FORMS = ['ООО', 'ООО', 'АО', 'ООО СЗ'];
const CITIES = words('Москва Санкт-Петербург Казань Уфа Екатеринбург Новосибирск Краснодар Тюмень');
const STREETS = words('Ленина Мира Гагарина Пушкина Строителей Советская Садовая Заводская');

export function madeUpPerson(random: Random, index: number) {
  const woman = random.chance(0.5);
  const first = random.pick(woman ? WOMEN : MEN);
  const last = random.pick(SURNAMES);
  const middle = random.pick(PATRONYMIC_STEMS) + (woman ? 'на' : 'ич');
  return {
    fullName: {
      FirstName: first.word,
      LastName: woman ? `${last.word}а` : last.word,
      MiddleName: random.chance(0.8) ? middle : null,
    },
    mailbox: `${first.latin}.${last.latin}${woman ? 'a' : ''}${index}`,
  };
}

export function madeUpEmail(random: Random, mailbox: string): string | null {
  return random.chance(0.85) ? `${mailbox}@${random.pick(MAIL_HOSTS)}` : null;
}

/** Each index has a name, and so a slug, of its own. */
export function madeUpCompany(random: Random, index: number) {
  const trade = TRADES[Math.floor(index / BRANDS.length) % TRADES.length];
  const round = Math.floor(index / BRANDS.length / TRADES.length);
  const name = `${random.pick(LEGAL_FORMS)} «${BRANDS[index % BRANDS.length]} ${trade}${round ? ` ${round + 1}` : ''}»`;
  const digits = (count: number) => String(random.below(10 ** count)).padStart(count, '0');
  return {
    name,
    requisites: { LegalName: name, Inn: `77${digits(8)}`, Kpp: `77${digits(2)}01001`, Ogrn: `1177${digits(9)}` },
  };
}

export function madeUpAddress(random: Random): string {
  return `г. ${random.pick(CITIES)}, ул. ${random.pick(STREETS)}, д. ${1 + random.below(120)}`;
}

/** A Russian mobile number, typed in one of the usual ways. For one seed, each serial below 10^9 has its own. */
export function madeUpPhone(random: Random, seed: number, serial: number): string {
  // The factor shares no divisor with 10^9, and keeps the product exact.
  const digits = String(9e9 + ((serial * 7_368_787 + seed) % 1e9));
  const [code, a, b, c] = [digits.slice(0, 3), digits.slice(3, 6), digits.slice(6, 8), digits.slice(8)];
  const way = random.below(10);
  if (way < 5) return `+7${digits}`;
  if (way < 7) return `+7 ${code} ${a} ${b} ${c}`;
  if (way < 8) return `8 (${code}) ${a}-${b}-${c}`;
  return way < 9 ? `7${digits}` : digits;
}
