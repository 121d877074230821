import { isSupportedCountry, type CountryCode } from 'libphonenumber-js/max';
import { z } from 'zod';

export const talentSyncOptions = {
  companyTypes: z
    .record(z.string(), z.string().min(1))
    .default({ Developer: 'Developer' })
    .describe("Talent's tenant types, and the company type of each"),
  phoneRegion: z
    .string()
    .refine((region) => isSupportedCountry(region), 'expected a country code, such as RU')
    .default('RU')
    .transform((region) => region as CountryCode)
    .describe('The country of a phone that names none'),
  liftsLocalBlocks: z.boolean().default(true).describe('Whether Talent may lift a block that PIN made'),
};

export type TalentSyncOptions = z.output<z.ZodObject<typeof talentSyncOptions>>;
